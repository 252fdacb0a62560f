"""Conversations with tool-using agents: transcripts, the formats they are logged in, tool replies, and replay."""
