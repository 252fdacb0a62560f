"""Readers of the formats in which conversations are sent and logged: OpenAI's, Anthropic's, LangChain's and τ²'s.

Real logs mix these formats, even within one message, so one reader takes them all. It passes nothing over: a field or
a part that it does not understand could hold a tool call, and makes the message unreadable.

In reading order:

- `fields`: tables of the fields that each format may have, and the search for calls hidden in free-form fields.
- `messages`: from a list of chat messages to a transcript.
- `json_stream`: a large JSON or JSON Lines file, a row at a time, going on after damage.
- `logs`: finds the conversations among a log's rows.

To read another format, list its fields in `fields`. If it keeps a move or a result somewhere new, read that in
`messages._MessageReader`; if it wraps its messages in a new kind of row, in `logs._read_row`.
"""
