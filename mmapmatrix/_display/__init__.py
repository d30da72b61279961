"""Text, HTML and plots of a matrix. Everything here is given plain data, and reads no file."""
