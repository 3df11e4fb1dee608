"""`restow roundtrip` tests a conversion. `tester` tells the story."""
