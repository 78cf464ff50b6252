"""Word and PowerPoint files, which are both zip archives of XML."""
