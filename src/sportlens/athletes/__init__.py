"""Finding the athletes in a clip, and measuring how they move."""
