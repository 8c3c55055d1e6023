"""The portable repository: finding, publishing, settling and checking one."""
