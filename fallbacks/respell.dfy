// Recognising a name that a model has spelt a little differently.

/** A text's character codes with ASCII capitals made small, and without spaces, quotes, stops, dashes and underscores. */
function Spelling(text: string): seq<int>
  decreases |text|
{
  if text == "" then []
  else if |text| > 1 then Spelling(text[..|text| / 2]) + Spelling(text[|text| / 2..])
  else if text[0] in " \t\r\n\"'`.-_" then []
  else if 'A' <= text[0] <= 'Z' then [text[0] as int + 32]
  else [text[0] as int]
}

/** The first of `names` that has the `Spelling` of `text`, or `text` itself if none has or it is one of them. */
function Respell(text: string, names: seq<string>): (r: string)
  ensures r == text || r in names
{
  if names == [] || text in names then text
  else if Spelling(names[0]) == Spelling(text) then names[0]
  else Respell(text, names[1..])
}

/** Where in `names` the one that `text` stands for is, or `|names|` if there is none. */
function PositionOf(text: string, names: seq<string>): (at: int)
  ensures 0 <= at <= |names|
{
  if names == [] || Respell(text, names) == names[0] then 0 else 1 + PositionOf(text, names[1..])
}

/** The same ASCII letter in the other case. Any other character is left as it is. */
function Recased(c: char): char
{
  if 'A' <= c <= 'Z' then (c as int + 32) as char else if 'a' <= c <= 'z' then (c as int - 32) as char else c
}

/** `gap` in place of white space. */
function Respaced(c: char, gap: char): char
{
  if c in " \t\r\n" then gap else c
}
