"""Following nodules from an earlier scan to this one."""
