from severa.conversations.formats.messages import read_messages as read_messages  # MOVED
from severa.conversations.transcript import TranscriptEntry
from severa.conversations.transcript import TranscriptError as TranscriptError  # MOVED

Entry = TranscriptEntry  # MOVED
