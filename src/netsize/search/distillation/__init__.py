"""Distill a teacher ensemble into a small net, through synthetic rows that the teacher labels."""
