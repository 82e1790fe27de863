"""What a search learns about its rows and its model, beyond the scores that choose."""
