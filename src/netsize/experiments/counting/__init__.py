"""How many labellings can a threshold network make?"""
