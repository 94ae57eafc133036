"""Scores each defense by what attackers gain and what benign customers lose."""
