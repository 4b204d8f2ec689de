"""Codecs: channels to payloads at the user, payloads to channels at the base station."""
