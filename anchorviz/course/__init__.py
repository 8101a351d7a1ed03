"""What the lessons need: their scenes, their exercises, and the command that hands them out."""
