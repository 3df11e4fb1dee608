"""What the end-to-end tests share. Nothing here sees the cluster through the code under test."""
