"""Antenna arrays, the spherical wave, scenarios, and channel files."""
