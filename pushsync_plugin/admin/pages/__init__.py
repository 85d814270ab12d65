"""The views. Every module here is loaded; `admin.registry` says how to write one."""
