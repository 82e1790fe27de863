"""What a `Federation` puts between the halves of a method, besides privacy."""
