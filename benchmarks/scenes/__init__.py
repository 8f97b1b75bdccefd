"""What wide.py measures. A scene makes one kind of large input, and times all that can meet it."""
