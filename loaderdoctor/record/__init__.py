"""What is stored and shown: the Result and its parts, and the files that hold them."""
