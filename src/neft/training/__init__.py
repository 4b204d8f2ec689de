"""Recipes, objectives and the one trainer."""
