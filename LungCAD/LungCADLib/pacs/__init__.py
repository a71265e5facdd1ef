"""Working beside a PACS: sending results, receiving scans, and asking for earlier ones."""
