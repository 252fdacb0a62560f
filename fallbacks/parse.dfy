// Reading a number out of a model's words.

/** The position of the first digit from `lo` to before `hi`, or `hi` if there is none. */
function FirstDigit(text: string, lo: int, hi: int): (at: int)
  requires 0 <= lo <= hi <= |text|
  ensures lo <= at <= hi
  decreases hi - lo
{
  if lo == hi then hi
  else if lo + 1 == hi then (if '0' <= text[lo] <= '9' then lo else hi)
  else
    var middle := (lo + hi) / 2;
    var early := FirstDigit(text, lo, middle);
    if early < middle then early else FirstDigit(text, middle, hi)
}

predicate HasNumber(text: string)
{
  FirstDigit(text, 0, |text|) < |text|
}

/** The first decimal number in `text`, with its minus sign and up to 40 digits. */
function FirstNumber(text: string): real
  requires HasNumber(text)
{
  var at := FirstDigit(text, 0, |text|);
  var size := ReadDigits(text[at..], 0.0, 1.0, 40);
  if at > 0 && text[at - 1] == '-' then -size else size
}

/** `value` with the digits that start `text` appended. `unit` is 1 before the point, and then the next digit's worth. */
function ReadDigits(text: string, value: real, unit: real, room: int): real
  decreases room
{
  if text == "" || room <= 0 then value
  else if text[0] == '.' && unit == 1.0 then ReadDigits(text[1..], value, 0.1, room - 1)
  else if !('0' <= text[0] <= '9') then value
  else
    var digit := (text[0] as int - 48) as real;
    if unit == 1.0 then ReadDigits(text[1..], 10.0 * value + digit, unit, room - 1)
    else ReadDigits(text[1..], value + digit * unit, unit / 10.0, room - 1)
}
