"""What is drawn from findings: tables, pictures, pages and DICOM objects."""
