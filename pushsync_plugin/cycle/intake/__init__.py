"""Taking in: from the lanes to the log, and from the log and the timers to the agenda."""
