"""What serving and export both stand on. It imports none of Galvan's other packages."""
