// Words for contracts about text. Letters, digits and spaces are those of ASCII. Nothing here is trusted.

predicate IsDigit(c: char)
{
  '0' <= c <= '9'
}

predicate IsLetter(c: char)
{
  'a' <= c <= 'z' || 'A' <= c <= 'Z'
}

predicate IsSpace(c: char)
{
  c == ' ' || c == '\t' || c == '\n' || c == '\r'
}

predicate StartsWith(text: string, start: string)
{
  start <= text
}

predicate EndsWith(text: string, ending: string)
{
  |ending| <= |text| && text[|text| - |ending|..] == ending
}

/** `part` stands in `text` from position `at`. */
predicate OccursAt(part: string, text: string, at: int)
{
  0 <= at && at + |part| <= |text| && text[at..at + |part|] == part
}

/** `part` stands somewhere in `text`. */
predicate Contains(text: string, part: string)
{
  exists at :: 0 <= at <= |text| && OccursAt(part, text, at)
}

/** None of `parts` stands in `text`. */
predicate ContainsNone(text: string, parts: seq<string>)
{
  forall i :: 0 <= i < |parts| ==> !Contains(text, parts[i])
}

predicate HasNoDigits(text: string)
{
  forall i :: 0 <= i < |text| ==> !IsDigit(text[i])
}

predicate IsOneLine(text: string)
{
  forall i :: 0 <= i < |text| ==> text[i] != '\n' && text[i] != '\r'
}

lemma ContainsMiddle(before: string, part: string, after: string)
  ensures Contains(before + part + after, part)
{
  assert (before + part + after)[|before|..|before| + |part|] == part;
  assert OccursAt(part, before + part + after, |before|);
}

lemma ContainsStart(text: string, length: int)
  requires 0 <= length <= |text|
  ensures Contains(text, text[..length])
{
  assert text[0..length] == text[..length];
  assert OccursAt(text[..length], text, 0);
}
