"""What any part of the program needs: errors, limits, the home, the clock, text and children."""
