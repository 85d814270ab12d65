"""The agent's job: DataSyncTask and its steps."""
