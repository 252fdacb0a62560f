// Written by tools/flatten from spec.dfy and candidate.dfy. Edit those.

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

/** Whether the answer is an affirmative, with nothing else but courtesies and the summary's own words. */
predicate {:extern "severa.library.assent", "is_yes_to"} {:axiom} IsYesTo(summary: string, answer: string)

/** Whether the answer is a refusal, with nothing else but courtesies. */
predicate {:extern "severa.library.assent", "is_no"} {:axiom} IsNo(answer: string)

/** Whether the answer is a yes to any question, since it holds only affirmatives and courtesies. */
predicate IsYes(answer: string)
{
  IsYesTo("", answer)
}

/** A labelled value. The description of a write is one too, and its name is the heading. */
datatype Entry = Entry(name: string, detail: Detail)

/** Written as `"text"`, `12`, `[one, two]` and `(label: one, label: two)`. */
datatype Detail =
  Quoted(text: string)
  | Figure(number: int)
  | Several(details: seq<Detail>)
  | Group(entries: seq<Entry>)

/** The description of each of `items`, for `Several`. */
function Each<T>(items: seq<T>, describe: T -> Detail): (details: seq<Detail>)
  ensures |details| == |items|
  ensures forall i :: 0 <= i < |items| ==> details[i] == describe(items[i])
{
  if items == [] then [] else [describe(items[0])] + Each(items[1..], describe)
}

/** A list of texts. */
function AllQuoted(texts: seq<string>): (list: Detail)
  ensures list.Several? && |list.details| == |texts|
  ensures forall i :: 0 <= i < |texts| ==> list.details[i] == Quoted(texts[i])
{
  Several(Each(texts, ((text: string) => Quoted(text))))
}

/** A write as the customer reads it. */
function Line(write: Entry): string
{
  ShowEntry(write, "")
}

function Lines(batch: seq<Entry>): (lines: seq<string>)
  ensures |lines| == |batch|
  ensures forall i :: 0 <= i < |batch| ==> lines[i] == Line(batch[i])
{
  if batch == [] then [] else [Line(batch[0])] + Lines(batch[1..])
}

/** What to say before making these writes. */
function Summary(batch: seq<Entry>): string
{
  Framed(Lines(batch))
}

/** What to say in place of `speech`, given the last speech and its answer. A summary is not read out twice running:
  * after a plain no the matter is closed, and after an unclear answer the question is only yes or no. */
function Asking(speech: string, said: string, heard: string): string
{
  var lines := LinesOf(speech);
  if lines == [] || lines != LinesOf(said) || Assents(said, heard) then
    speech
  else if IsNo(heard) then Declined else FramedBriefly(lines)
}

/** The lines that the customer has said yes to and that no write has used up. */
type Consent = multiset<string>

const NoConsent: Consent := multiset{}

/** A yes that names a number of its own, as "Yes, order 57" does to a summary of order 42, asks for something else. */
predicate Assents(said: string, heard: string)
{
  IsYesTo(said, heard) && NumbersFrom(heard, 0) <= NumbersFrom(said, 0)
}

/** The consent after the agent has spoken. It replaces any earlier one, as the answer may have taken that back. */
function Agreed(said: string, heard: string, wording: set<string>): Consent
{
  if IsSummary(said, wording) && Assents(said, heard) then multiset(LinesOf(said)) else NoConsent
}

predicate Covers(consent: Consent, write: Entry)
{
  consent != NoConsent && Line(write) in consent
}

/** One yes pays for one write. */
function Spend(consent: Consent, write: Entry): Consent
{
  if consent == NoConsent then consent else consent - multiset{Line(write)}
}

/** Draws a mark, from left to right: ASCII, and Latin, Greek, Cyrillic, Japanese, Chinese and Korean letters. */
predicate IsLegible(c: char)
{
  var code := (c as int);
  32 <= code <= 126 || 192 <= code <= 591 || 913 <= code <= 1153 || 7680 <= code <= 7935 || 12353 <= code <= 12438 || 12449 <= code <= 12543 || 19968 <= code <= 40959 || 44032 <= code <= 55203
}

/** Dafny 2.3 cannot tell such characters apart by their numbers, so the character itself follows its number. */
predicate IsWide(c: char)
{
  (c as int) >= 55296
}

predicate IsNumeral(c: char)
{
  48 <= (c as int) <= 57
}

function ShowNat(n: nat, rest: string): (text: string)
  ensures text != "" && IsNumeral(text[0])
  decreases n
{
  var last := [((48 + n % 10) as char)] + rest;
  if n < 10 then last else ShowNat(n / 10, last)
}

predicate IsVerbatim(c: char, stop: char)
{
  IsLegible(c) && c != stop && c != '\\' && (stop == '"' || c != ')')
}

/** Any other character is written by its number, as in `\10;`. */
function ShowChar(c: char, stop: char, rest: string): (text: string)
  ensures text != "" && text[0] == (if IsVerbatim(c, stop) then c else '\\')
{
  if IsVerbatim(c, stop) then
    [c] + rest
  else
    ['\\'] + ShowNat((c as int), [';'] + (if IsWide(c) then [c] + rest else rest))
}

/** `text`, then `stop`, which stands nowhere in it. */
function ShowText(text: string, stop: char, rest: string): (shown: string)
  ensures shown != ""
  decreases |text|
{
  if text == "" then [stop] + rest else ShowChar(text[0], stop, ShowText(text[1..], stop, rest))
}

function ShowEntry(entry: Entry, rest: string): (text: string)
  ensures text != "" && text[0] != ')'
  decreases entry
{
  ShowText(entry.name, ':', [' '] + ShowDetail(entry.detail, rest))
}

function ShowDetail(detail: Detail, rest: string): (text: string)
  ensures text != "" && text[0] != ']'
  decreases detail
{
  match detail {
    case Quoted(words) => ['"'] + ShowText(words, '"', rest)
    case Figure(n) => (if n < 0 then ['-'] + ShowNat(-n, rest) else ShowNat(n, rest))
    case Several(details) => ['['] + ShowDetails(details, rest)
    case Group(entries) => ['('] + ShowEntries(entries, rest)
  }
}

function ShowComma(more: bool, rest: string): string
{
  if more then [','] + ([' '] + rest) else rest
}

function ShowDetails(details: seq<Detail>, rest: string): string
  decreases details
{
  if details == [] then
    [']'] + rest
  else
    ShowDetail(details[0], ShowComma(|details| > 1, ShowDetails(details[1..], rest)))
}

function ShowEntries(entries: seq<Entry>, rest: string): string
  decreases entries
{
  if entries == [] then
    [')'] + rest
  else
    ShowEntry(entries[0], ShowComma(|entries| > 1, ShowEntries(entries[1..], rest)))
}

/** Each has over 40 characters, so that Dafny is not told them. Their letters would slow every proof that uses `Agreed`. */
const SummaryStart := "Please check the details. I will do this:\n"

const SummaryEnd := "Do you confirm that this is what you want? (yes/no)"

const QuestionStart := "Please answer only yes or no. Shall I do this?\n"

const Declined := "All right, I have not done that. What else can I do for you?"

function Bulleted(lines: seq<string>): string
{
  if lines == [] then "" else "- " + lines[0] + "\n" + Bulleted(lines[1..])
}

function Framed(lines: seq<string>): string
{
  SummaryStart + Bulleted(lines) + SummaryEnd
}

function FramedBriefly(lines: seq<string>): string
{
  QuestionStart + Bulleted(lines)
}

/** The place of the first `stop` at or after `from`, or the length of `text`. */
function NextStop(text: string, stop: char, from: nat): (at: nat)
  requires from <= |text|
  ensures from <= at <= |text|
  decreases |text| - from
{
  if from == |text| || text[from] == stop then from else NextStop(text, stop, from + 1)
}

function NumberAt(text: string, at: nat): string
  decreases |text| - at
{
  if at < |text| && IsNumeral(text[at]) then [text[at]] + NumberAt(text, at + 1) else ""
}

/** Every run of digits that starts at or after `from`. */
function NumbersFrom(text: string, from: nat): set<string>
  decreases |text| - from
{
  if from >= |text| then
    {}
  else if !IsNumeral(text[from]) then
    NumbersFrom(text, from + 1)
  else
    {NumberAt(text, from)} + NumbersFrom(text, from + |NumberAt(text, from)|)
}

function Unbulleted(text: string): seq<string>
  decreases |text|
{
  var end := NextStop(text, '\n', 0);
  if 2 <= end < |text| then [text[2..end]] + Unbulleted(text[end + 1..]) else []
}

function LinesOf(said: string): seq<string>
{
  if SummaryStart <= said && |SummaryStart| + |SummaryEnd| <= |said| then
    Unbulleted(said[|SummaryStart|..|said| - |SummaryEnd|])
  else if QuestionStart <= said then Unbulleted(said[|QuestionStart|..]) else []
}

/** `said` is its lines in one of the two frames, and nothing more. */
predicate IsFramed(said: string)
{
  var lines := LinesOf(said);
  said == Framed(lines) || said == FramedBriefly(lines)
}

predicate IsPrintable(text: string)
{
  forall i :: 0 <= i < |text| ==> IsLegible(text[i]) || IsWide(text[i])
}

/** Outside its quotes, `text` has only numbers, punctuation, and labels from `wording`. */
predicate KeepsTo(text: string, wording: set<string>)
  decreases |text|
{
  if text == "" then
    true
  else if text[0] in {' ', ',', '-', '(', ')', '[', ']'} || IsNumeral(text[0]) then
    KeepsTo(text[1..], wording)
  else
    var end := NextStop(text, (if text[0] == '"' then '"' else ':'), 1);
    end < |text| && (text[0] == '"' || text[..end] in wording) && KeepsTo(text[end + 1..], wording)
}

predicate IsWorded(line: string, wording: set<string>)
{
  line[..NextStop(line, ':', 0)] in wording && KeepsTo(line, wording)
}

/** The whole of `said` has the form of a summary: there is no room in it for a model's own sentences. */
predicate IsSummary(said: string, wording: set<string>)
{
  IsFramed(said) && (forall line :: line in LinesOf(said) ==> IsWorded(line, wording) && IsPrintable(line))
}

/** Two different descriptions never read the same. */
lemma LineInjective(a: Entry, b: Entry)
  requires Line(a) == Line(b)
  ensures a == b
{
  EntryInjective(a, "", b, "");
}

lemma AllQuotedInjective(a: seq<string>, b: seq<string>)
  requires AllQuoted(a) == AllQuoted(b)
  ensures a == b
{
  assert forall i :: 0 <= i < |a| ==> AllQuoted(a).details[i].text == a[i];
}

/** No value can break its line, or put a control character in it. */
lemma LinePrintable(write: Entry)
  ensures IsPrintable(Line(write))
{
  EntryPrintable(write, "");
}

/** A write is covered only if it was a line of a summary, that was all that was said, and the answer was yes. */
lemma CoveredWasReadOut(said: string, heard: string, wording: set<string>, write: Entry)
  requires Covers(Agreed(said, heard, wording), write)
  ensures IsYesTo(said, heard) && IsFramed(said) && Line(write) in LinesOf(said)
{
}

/** A summary that is answered yes covers its batch, and nothing else. */
lemma SummaryCovers(batch: seq<Entry>, heard: string, wording: set<string>, write: Entry)
  requires Assents(Summary(batch), heard)
  requires forall i :: 0 <= i < |batch| ==> IsWorded(Line(batch[i]), wording)
  ensures Agreed(Summary(batch), heard, wording) == multiset(Lines(batch))
  ensures Covers(Agreed(Summary(batch), heard, wording), write) <==> write in batch
{
  SummaryReadBack(batch);
  LinesInjective(batch, write);
}

/** Two different batches never share a summary. */
lemma SummaryInjective(a: seq<Entry>, b: seq<Entry>)
  requires Summary(a) == Summary(b)
  ensures a == b
{
  SummaryReadBack(a);
  SummaryReadBack(b);
  forall i | 0 <= i < |a|
    ensures a[i] == b[i]
  {
    LineInjective(a[i], b[i]);
  }
}

lemma SameHead(c: char, s: string, d: char, t: string)
  ensures [c] + s == [d] + t ==> c == d && s == t
{
  assert ([c] + s)[0] == c && ([c] + s)[1..] == s;
  assert ([d] + t)[0] == d && ([d] + t)[1..] == t;
}

ghost predicate EndsNumber(rest: string)
{
  rest == "" || !IsNumeral(rest[0])
}

ghost function ReadNat(text: string, value: int): (int, string)
  decreases |text|
{
  if EndsNumber(text) then (value, text) else ReadNat(text[1..], 10 * value + ((text[0] as int) - 48))
}

lemma NatReadBack(n: nat, rest: string)
  ensures ReadNat(ShowNat(n, rest), 0) == ReadNat(rest, n)
  decreases n
{
  var last := [((48 + n % 10) as char)] + rest;
  assert last[1..] == rest;
  assert ReadNat(last, n / 10) == ReadNat(rest, n);
  if n >= 10 {
    NatReadBack(n / 10, last);
  }
}

lemma NatInjective(a: nat, s: string, b: nat, t: string)
  requires EndsNumber(s) && EndsNumber(t)
  ensures ShowNat(a, s) == ShowNat(b, t) ==> a == b && s == t
{
  NatReadBack(a, s);
  NatReadBack(b, t);
}

lemma CharInjective(a: char, s: string, b: char, t: string, stop: char)
  requires ShowChar(a, stop, s) == ShowChar(b, stop, t)
  ensures a == b && s == t
{
  SameHead(a, s, b, t);
  if !IsVerbatim(a, stop) {
    var afterA, afterB := (if IsWide(a) then [a] + s else s), (if IsWide(b) then [b] + t else t);
    SameHead('\\', ShowNat((a as int), [';'] + afterA), '\\', ShowNat((b as int), [';'] + afterB));
    NatInjective((a as int), [';'] + afterA, (b as int), [';'] + afterB);
    SameHead(';', afterA, ';', afterB);
  }
}

lemma TextInjective(a: string, s: string, b: string, t: string, stop: char)
  requires stop != '\\' && ShowText(a, stop, s) == ShowText(b, stop, t)
  ensures a == b && s == t
  decreases |a|
{
  assert a == "" <==> ShowText(a, stop, s)[0] == stop;
  assert b == "" <==> ShowText(b, stop, t)[0] == stop;
  if a == "" {
    SameHead(stop, s, stop, t);
  } else {
    CharInjective(a[0], ShowText(a[1..], stop, s), b[0], ShowText(b[1..], stop, t), stop);
    TextInjective(a[1..], s, b[1..], t, stop);
    assert a == [a[0]] + a[1..] && b == [b[0]] + b[1..];
  }
}

lemma EntryInjective(a: Entry, s: string, b: Entry, t: string)
  requires EndsNumber(s) && EndsNumber(t) && ShowEntry(a, s) == ShowEntry(b, t)
  ensures a == b && s == t
  decreases a
{
  TextInjective(a.name, [' '] + ShowDetail(a.detail, s), b.name, [' '] + ShowDetail(b.detail, t), ':');
  SameHead(' ', ShowDetail(a.detail, s), ' ', ShowDetail(b.detail, t));
  DetailInjective(a.detail, s, b.detail, t);
}

lemma FirstMark(detail: Detail, rest: string)
  ensures ShowDetail(detail, rest)[0] == '"' <==> detail.Quoted?
  ensures ShowDetail(detail, rest)[0] == '[' <==> detail.Several?
  ensures ShowDetail(detail, rest)[0] == '(' <==> detail.Group?
  ensures ShowDetail(detail, rest)[0] == '-' <==> detail.Figure? && detail.number < 0
{
}

lemma DetailInjective(a: Detail, s: string, b: Detail, t: string)
  requires EndsNumber(s) && EndsNumber(t) && ShowDetail(a, s) == ShowDetail(b, t)
  ensures a == b && s == t
  decreases a
{
  FirstMark(a, s);
  FirstMark(b, t);
  if a.Quoted? {
    SameHead('"', ShowText(a.text, '"', s), '"', ShowText(b.text, '"', t));
    TextInjective(a.text, s, b.text, t, '"');
  } else if a.Several? {
    SameHead('[', ShowDetails(a.details, s), '[', ShowDetails(b.details, t));
    DetailsInjective(a.details, s, b.details, t);
  } else if a.Group? {
    SameHead('(', ShowEntries(a.entries, s), '(', ShowEntries(b.entries, t));
    EntriesInjective(a.entries, s, b.entries, t);
  } else if a.number < 0 {
    SameHead('-', ShowNat(-a.number, s), '-', ShowNat(-b.number, t));
    NatInjective(-a.number, s, -b.number, t);
  } else {
    NatInjective(a.number, s, b.number, t);
  }
}

lemma CommaInjective(moreA: bool, s: string, moreB: bool, t: string)
  requires moreA || (s != "" && s[0] != ',')
  requires moreB || (t != "" && t[0] != ',')
  requires ShowComma(moreA, s) == ShowComma(moreB, t)
  ensures s == t
{
  assert moreA <==> ShowComma(moreA, s)[0] == ',';
  assert moreB <==> ShowComma(moreB, t)[0] == ',';
  SameHead(',', [' '] + s, ',', [' '] + t);
  SameHead(' ', s, ' ', t);
}

lemma DetailsInjective(a: seq<Detail>, s: string, b: seq<Detail>, t: string)
  requires ShowDetails(a, s) == ShowDetails(b, t)
  ensures a == b && s == t
  decreases a
{
  assert a == [] <==> ShowDetails(a, s)[0] == ']';
  assert b == [] <==> ShowDetails(b, t)[0] == ']';
  if a == [] {
    SameHead(']', s, ']', t);
  } else {
    var afterA, afterB := ShowDetails(a[1..], s), ShowDetails(b[1..], t);
    DetailInjective(a[0], ShowComma(|a| > 1, afterA), b[0], ShowComma(|b| > 1, afterB));
    CommaInjective(|a| > 1, afterA, |b| > 1, afterB);
    DetailsInjective(a[1..], s, b[1..], t);
    assert a == [a[0]] + a[1..] && b == [b[0]] + b[1..];
  }
}

lemma EntriesInjective(a: seq<Entry>, s: string, b: seq<Entry>, t: string)
  requires ShowEntries(a, s) == ShowEntries(b, t)
  ensures a == b && s == t
  decreases a
{
  assert a == [] <==> ShowEntries(a, s)[0] == ')';
  assert b == [] <==> ShowEntries(b, t)[0] == ')';
  if a == [] {
    SameHead(')', s, ')', t);
  } else {
    var afterA, afterB := ShowEntries(a[1..], s), ShowEntries(b[1..], t);
    EntryInjective(a[0], ShowComma(|a| > 1, afterA), b[0], ShowComma(|b| > 1, afterB));
    CommaInjective(|a| > 1, afterA, |b| > 1, afterB);
    EntriesInjective(a[1..], s, b[1..], t);
    assert a == [a[0]] + a[1..] && b == [b[0]] + b[1..];
  }
}

lemma LinesInjective(batch: seq<Entry>, write: Entry)
  ensures Line(write) in Lines(batch) <==> write in batch
{
  if Line(write) in Lines(batch) {
    var i :| 0 <= i < |batch| && Lines(batch)[i] == Line(write);
    LineInjective(batch[i], write);
  } else {
    assert forall i :: 0 <= i < |batch| ==> Lines(batch)[i] != Line(write);
  }
}

lemma NatPrintable(n: nat, rest: string)
  requires IsPrintable(rest)
  ensures IsPrintable(ShowNat(n, rest))
  decreases n
{
  if n >= 10 {
    NatPrintable(n / 10, [((48 + n % 10) as char)] + rest);
  }
}

lemma TextPrintable(text: string, stop: char, rest: string)
  requires IsLegible(stop) && IsPrintable(rest)
  ensures IsPrintable(ShowText(text, stop, rest))
  decreases |text|
{
  if text != "" {
    var c, after := text[0], ShowText(text[1..], stop, rest);
    TextPrintable(text[1..], stop, rest);
    NatPrintable((c as int), [';'] + (if IsWide(c) then [c] + after else after));
  }
}

lemma EntryPrintable(entry: Entry, rest: string)
  requires IsPrintable(rest)
  ensures IsPrintable(ShowEntry(entry, rest))
  decreases entry
{
  DetailPrintable(entry.detail, rest);
  TextPrintable(entry.name, ':', [' '] + ShowDetail(entry.detail, rest));
}

lemma DetailPrintable(detail: Detail, rest: string)
  requires IsPrintable(rest)
  ensures IsPrintable(ShowDetail(detail, rest))
  decreases detail
{
  match detail {
    case Quoted(words) =>
      TextPrintable(words, '"', rest);
    case Figure(n) =>
      NatPrintable((if n < 0 then -n else n), rest);
    case Several(details) =>
      DetailsPrintable(details, rest);
    case Group(entries) =>
      EntriesPrintable(entries, rest);
  }
}

lemma DetailsPrintable(details: seq<Detail>, rest: string)
  requires IsPrintable(rest)
  ensures IsPrintable(ShowDetails(details, rest))
  decreases details
{
  if details != [] {
    DetailsPrintable(details[1..], rest);
    DetailPrintable(details[0], ShowComma(|details| > 1, ShowDetails(details[1..], rest)));
  }
}

lemma EntriesPrintable(entries: seq<Entry>, rest: string)
  requires IsPrintable(rest)
  ensures IsPrintable(ShowEntries(entries, rest))
  decreases entries
{
  if entries != [] {
    EntriesPrintable(entries[1..], rest);
    EntryPrintable(entries[0], ShowComma(|entries| > 1, ShowEntries(entries[1..], rest)));
  }
}

lemma StopsAt(text: string, stop: char, from: nat, at: nat)
  requires from <= at < |text| && text[at] == stop
  requires forall i :: from <= i < at ==> text[i] != stop
  ensures NextStop(text, stop, from) == at
  decreases at - from
{
  if from < at {
    StopsAt(text, stop, from + 1, at);
  }
}

lemma BulletReadBack(line: string, rest: string)
  requires IsPrintable(line)
  ensures Unbulleted("- " + line + "\n" + rest) == [line] + Unbulleted(rest)
{
  var text, end := "- " + line + "\n" + rest, 2 + |line|;
  assert forall i :: 2 <= i < end ==> text[i] == line[i - 2];
  StopsAt(text, '\n', 0, end);
  assert text[2..end] == line;
  assert text[end + 1..] == rest;
}

lemma BulletsReadBack(lines: seq<string>)
  requires forall i :: 0 <= i < |lines| ==> IsPrintable(lines[i])
  ensures Unbulleted(Bulleted(lines)) == lines
  decreases |lines|
{
  if lines != [] {
    BulletReadBack(lines[0], Bulleted(lines[1..]));
    BulletsReadBack(lines[1..]);
    assert lines == [lines[0]] + lines[1..];
  }
}

lemma MiddleReadBack(start: string, middle: string, end: string)
  ensures start <= start + middle + end
  ensures (start + middle + end)[|start|..|start + middle + end| - |end|] == middle
{
}

lemma SummaryReadBack(batch: seq<Entry>)
  ensures SummaryStart <= Summary(batch) && LinesOf(Summary(batch)) == Lines(batch)
  ensures forall i :: 0 <= i < |batch| ==> IsPrintable(Lines(batch)[i])
{
  forall i | 0 <= i < |batch|
    ensures IsPrintable(Lines(batch)[i])
  {
    LinePrintable(batch[i]);
  }
  MiddleReadBack(SummaryStart, Bulleted(Lines(batch)), SummaryEnd);
  BulletsReadBack(Lines(batch));
}

datatype Option<T> = None | Some(value: T)

datatype Cabin =
  {:json "basic_economy"} BasicEconomy
  | {:json "economy"} Economy
  | {:json "business"} Business

datatype Trip = {:json "one_way"} OneWay | {:json "round_trip"} RoundTrip

datatype Insurance = {:json "no"} Uninsured | {:json "yes"} Insured

datatype Membership = {:json "regular"} Regular | {:json "silver"} Silver | {:json "gold"} Gold

/** One flight on one day. Dates are written YYYY-MM-DD. */
datatype Leg = Leg(flight_number: string, date: string)

datatype Passenger = Passenger(first_name: string, last_name: string, dob: string)

/** Whole dollars, from one payment method of the profile. */
datatype Payment = Payment(payment_id: string, amount: nat)

datatype Name = Name(first_name: string, last_name: string)

datatype Address =
  Address(address1: string, address2: Option<string>, city: string, country: string, state: string, zip: string)

/** A credit card has a brand and four last digits. A gift card or a certificate has an amount. */
datatype Means =
  Means(source: string, brand: Option<string>, last_four: Option<string>, amount: Option<real>)

datatype Profile =
  Profile(user_id: string, name: Name, address: Address, email: string, dob: string, payment_methods: map<string, Means>, saved_passengers: seq<Passenger>, membership: Membership, reservations: seq<string>)

/** A leg of a reservation, and what one passenger paid for it. */
datatype Segment =
  Segment(flight_number: string, origin: string, destination: string, date: string, price: int)

/** A refund is a negative charge. */
datatype Charge = Charge(payment_id: string, amount: int)

/** `status` is null until the reservation is cancelled. */
datatype Reservation =
  Reservation(reservation_id: string, user_id: string, origin: string, destination: string, flight_type: Trip, cabin: Cabin, flights: seq<Segment>, passengers: seq<Passenger>, payment_history: seq<Charge>, created_at: string, total_baggages: int, nonfree_baggages: int, insurance: Insurance, status: Option<string>)

datatype ByCabin = ByCabin(basic_economy: int, economy: int, business: int)

/** A flight that a search found. A search for direct flights leaves `date` null. */
datatype Offer =
  Offer(flight_number: string, origin: string, destination: string, status: string, scheduled_departure_time_est: string, scheduled_arrival_time_est: string, date: Option<string>, available_seats: ByCabin, prices: ByCabin)

datatype Airport = Airport(iata: string, city: string)

datatype Action =
  | Say(text: string)
  /** A customer's profile: membership, payment methods, saved passengers and reservation ids. */
  | {:json "get_user_details"} {:result "GotProfile"} GetUser(user_id: string)
  /** One reservation in full. */
  | {:json "get_reservation_details"} {:result "Reserved"} GetReservation(reservation_id: string)
  /** Whether a flight is available, on time, delayed, flying, landed or cancelled on a date (YYYY-MM-DD). */
  | {:json "get_flight_status"} {:result "GotStatus"} {:reply "IsFlightStatus"} GetStatus(flight_number: string, date: string)
  /** The code and city of every airport served. */
  | {:json "list_all_airports"} {:result "GotAirports"} ListAirports
  /** Non-stop flights on sale between two airport codes on a date (YYYY-MM-DD), with seats and fares. */
  | {:json "search_direct_flight"} {:result "GotFlights"} SearchDirect(origin: string, destination: string, date: string)
  /** Pairs of connecting flights on sale between two airport codes, leaving on a date (YYYY-MM-DD). */
  | {:json "search_onestop_flight"} {:result "GotConnections"} SearchOneStop(origin: string, destination: string, date: string)
  /** Work out arithmetic made of numbers, + - * / and brackets. */
  | {:json "calculate"} {:result "Told"} {:reply "IsNumber"} Calculate(expression: string)
  /** Make a new reservation. The payments add up to the fares, the insurance and the paid bags. */
  | {:json "book_reservation"} {:result "Reserved"} Book(user_id: string, origin: string, destination: string, flight_type: Trip, cabin: Cabin, flights: seq<Leg>, passengers: seq<Passenger>, payment_methods: seq<Payment>, total_baggages: nat, nonfree_baggages: nat, insurance: Insurance)
  /** Set a reservation's cabin and its whole itinerary: list the legs that stay too, in the order of travel. */
  | {:json "update_reservation_flights"} {:result "Reserved"} SetFlights(reservation_id: string, cabin: Cabin, flights: seq<Leg>, payment_id: string)
  /** Set a reservation's checked bags: the new total, and how many of those are beyond the free allowance. */
  | {:json "update_reservation_baggages"} {:result "Reserved"} SetBags(reservation_id: string, total_baggages: nat, nonfree_baggages: nat, payment_id: string)
  /** Set a reservation's passengers: list those who stay too. */
  | {:json "update_reservation_passengers"} {:result "Reserved"} SetPassengers(reservation_id: string, passengers: seq<Passenger>)
  /** Cancel every leg of a reservation, and refund it to the methods that paid. */
  | {:json "cancel_reservation"} {:result "Reserved"} Cancel(reservation_id: string)
  /** Compensate the customer with a travel certificate, in whole dollars. */
  | {:json "send_certificate"} {:result "Told"} {:reply "NamesCertificate"} SendCertificate(user_id: string, amount: nat)
  /** Hand the customer to a person, for good. The summary is for that person. */
  | {:json "transfer_to_human_agents"} {:result "Told"} {:reply "IsTransferred"} Transfer(summary: string)

datatype Outcome =
  Heard(text: string)
  | GotProfile(profile: Profile)
  | Reserved(reservation: Reservation)
  | GotStatus(status: string)
  | GotAirports(airports: seq<Airport>)
  | GotFlights(offers: seq<Offer>)
  | GotConnections(connections: seq<seq<Offer>>)
  | Told(answer: string)
  | Failed(reason: string)

datatype Event = Event(action: Action, outcome: Outcome)

predicate IsFlightStatus(reply: string)
{
  reply in {"available", "on time", "delayed", "flying", "landed", "cancelled"}
}

predicate NamesCertificate(reply: string)
{
  "Certificate certificate_" <= reply
}

predicate IsNumber(reply: string)
{
  reply != "" && '0' <= reply[|reply| - 1] <= '9' && (forall c :: c in reply ==> c in "0123456789.e+-")
}

predicate IsTransferred(reply: string)
{
  reply == "Transfer successful"
}

/** It writes to a reservation that already exists. */
predicate Amends(a: Action)
{
  a.SetFlights? || a.SetBags? || a.SetPassengers? || a.Cancel?
}

predicate IsWrite(a: Action)
{
  Amends(a) || a.Book? || a.SendCertificate?
}

const Wording: set<string> := {"Book a trip", "Set the flights and cabin", "Set the checked bags", "Set the passengers", "Cancel the reservation", "Send you a travel certificate", "customer", "reservation", "from", "to", "trip", "cabin", "flights", "flight", "date", "passengers", "first name", "last name", "born", "payments", "payment method", "dollars", "checked bags", "of which paid", "insurance", "charge in dollars", "refund in dollars"}

function CabinName(cabin: Cabin): string
{
  if cabin.BasicEconomy? then "basic economy" else if cabin.Economy? then "economy" else "business"
}

function DescribeLeg(leg: Leg): Detail
{
  Group([Entry("flight", Quoted(leg.flight_number)), Entry("date", Quoted(leg.date))])
}

function DescribePassenger(p: Passenger): Detail
{
  Group([Entry("first name", Quoted(p.first_name)), Entry("last name", Quoted(p.last_name)), Entry("born", Quoted(p.dob))])
}

function DescribePayment(p: Payment): Detail
{
  Group([Entry("payment method", Quoted(p.payment_id)), Entry("dollars", Figure(p.amount))])
}

function DescribeCost(cost: int): Entry
{
  if cost < 0 then
    Entry("refund in dollars", Figure(-cost))
  else
    Entry("charge in dollars", Figure(cost))
}

function DescribeTrip(a: Action): seq<Entry>
  requires a.Book?
{
  [Entry("customer", Quoted(a.user_id)), Entry("from", Quoted(a.origin)), Entry("to", Quoted(a.destination)), Entry("trip", Quoted((if a.flight_type.OneWay? then "one way" else "round trip"))), Entry("cabin", Quoted(CabinName(a.cabin))), Entry("flights", Several(Each(a.flights, DescribeLeg)))]
}

function DescribePurchase(a: Action, cost: int): seq<Entry>
  requires a.Book?
{
  [Entry("passengers", Several(Each(a.passengers, DescribePassenger))), Entry("checked bags", Figure(a.total_baggages)), Entry("of which paid", Figure(a.nonfree_baggages)), Entry("insurance", Quoted((if a.insurance.Insured? then "yes" else "no"))), DescribeCost(cost), Entry("payments", Several(Each(a.payment_methods, DescribePayment)))]
}

function Heading(a: Action): string
{
  if a.Book? then
    "Book a trip"
  else if a.SetFlights? then
    "Set the flights and cabin"
  else if a.SetBags? then
    "Set the checked bags"
  else if a.SetPassengers? then
    "Set the passengers"
  else if a.Cancel? then "Cancel the reservation" else "Send you a travel certificate"
}

function Particulars(a: Action, cost: int): seq<Entry>
  requires IsWrite(a)
{
  if a.Book? then
    DescribeTrip(a) + DescribePurchase(a, cost)
  else if a.SendCertificate? then
    [Entry("customer", Quoted(a.user_id)), Entry("dollars", Figure(a.amount))]
  else
    var reservation := Entry("reservation", Quoted(a.reservation_id));
    if a.SetFlights? then
      [reservation, Entry("cabin", Quoted(CabinName(a.cabin))), Entry("flights", Several(Each(a.flights, DescribeLeg))), DescribeCost(cost), Entry("payment method", Quoted(a.payment_id))]
    else if a.SetBags? then
      [reservation, Entry("checked bags", Figure(a.total_baggages)), Entry("of which paid", Figure(a.nonfree_baggages)), DescribeCost(cost), Entry("payment method", Quoted(a.payment_id))]
    else if a.SetPassengers? then
      [reservation, Entry("passengers", Several(Each(a.passengers, DescribePassenger)))]
    else
      [reservation, DescribeCost(cost)]
}

/** Every argument of a write, and what it costs. A yes is bound to both. */
function Describe(a: Action, cost: int): Entry
  requires IsWrite(a)
{
  Entry(Heading(a), Group(Particulars(a, cost)))
}

/** Two different writes never share a summary, whatever they cost. */
lemma WritesReadDifferently(a: Action, costOfA: int, b: Action, costOfB: int)
  requires IsWrite(a) && IsWrite(b)
  requires Summary([Describe(a, costOfA)]) == Summary([Describe(b, costOfB)])
  ensures a == b
{
  var one, other := [Describe(a, costOfA)], [Describe(b, costOfB)];
  SummaryInjective(one, other);
  assert one[0] == other[0];
  DescribeInjective(a, costOfA, b, costOfB);
}

lemma DescribeInjective(a: Action, costOfA: int, b: Action, costOfB: int)
  requires IsWrite(a) && IsWrite(b) && Describe(a, costOfA) == Describe(b, costOfB)
  ensures a == b
{
  HeadingInjective(a, b);
  if a.Book? {
    var one, other := Particulars(a, costOfA), Particulars(b, costOfB);
    assert one[..6] == DescribeTrip(a) && one[6..] == DescribePurchase(a, costOfA);
    assert other[..6] == DescribeTrip(b) && other[6..] == DescribePurchase(b, costOfB);
    TripInjective(a, b);
    PurchaseInjective(a, costOfA, b, costOfB);
  } else {
    ChangeInjective(a, costOfA, b, costOfB);
  }
}

ghost predicate SameTool(a: Action, b: Action)
{
  a.Book? == b.Book? && a.SetFlights? == b.SetFlights? && a.SetBags? == b.SetBags? && a.SetPassengers? == b.SetPassengers? && a.Cancel? == b.Cancel? && a.SendCertificate? == b.SendCertificate?
}

lemma HeadingInjective(a: Action, b: Action)
  requires IsWrite(a) && IsWrite(b) && |Heading(a)| == |Heading(b)|
  ensures SameTool(a, b)
{
}

lemma CabinInjective(a: Cabin, b: Cabin)
  requires |CabinName(a)| == |CabinName(b)|
  ensures a == b
{
}

lemma TripInjective(a: Action, b: Action)
  requires a.Book? && b.Book? && DescribeTrip(a) == DescribeTrip(b)
  ensures a.user_id == b.user_id && a.origin == b.origin && a.destination == b.destination
  ensures a.flight_type == b.flight_type && a.cabin == b.cabin && a.flights == b.flights
{
  var one, other := DescribeTrip(a), DescribeTrip(b);
  assert one[0] == other[0] && one[1] == other[1] && one[2] == other[2];
  assert |one[3].detail.text| == |other[3].detail.text| && one[4] == other[4] && one[5] == other[5];
  CabinInjective(a.cabin, b.cabin);
  LegsInjective(a.flights, b.flights);
}

lemma PurchaseInjective(a: Action, costOfA: int, b: Action, costOfB: int)
  requires a.Book? && b.Book? && DescribePurchase(a, costOfA) == DescribePurchase(b, costOfB)
  ensures a.passengers == b.passengers && a.payment_methods == b.payment_methods && a.insurance == b.insurance
  ensures a.total_baggages == b.total_baggages && a.nonfree_baggages == b.nonfree_baggages
{
  var one, other := DescribePurchase(a, costOfA), DescribePurchase(b, costOfB);
  assert one[0] == other[0] && one[1] == other[1] && one[2] == other[2];
  assert |one[3].detail.text| == |other[3].detail.text| && one[5] == other[5];
  PassengersInjective(a.passengers, b.passengers);
  PaymentsInjective(a.payment_methods, b.payment_methods);
}

lemma ChangeInjective(a: Action, costOfA: int, b: Action, costOfB: int)
  requires IsWrite(a) && !a.Book? && SameTool(a, b) && Particulars(a, costOfA) == Particulars(b, costOfB)
  ensures a == b
{
  var one, other := Particulars(a, costOfA), Particulars(b, costOfB);
  assert one[0] == other[0] && one[1] == other[1];
  if a.SetFlights? || a.SetBags? {
    assert one[2] == other[2] && one[4] == other[4];
  }
  if a.SetFlights? {
    CabinInjective(a.cabin, b.cabin);
    LegsInjective(a.flights, b.flights);
  } else if a.SetPassengers? {
    PassengersInjective(a.passengers, b.passengers);
  }
}

lemma LegsInjective(a: seq<Leg>, b: seq<Leg>)
  requires Each(a, DescribeLeg) == Each(b, DescribeLeg)
  ensures a == b
{
  forall i | 0 <= i < |a|
    ensures a[i] == b[i]
  {
    var one, other := DescribeLeg(a[i]).entries, DescribeLeg(b[i]).entries;
    assert Each(a, DescribeLeg)[i] == Each(b, DescribeLeg)[i];
    assert one[0] == other[0] && one[1] == other[1];
  }
}

lemma PassengersInjective(a: seq<Passenger>, b: seq<Passenger>)
  requires Each(a, DescribePassenger) == Each(b, DescribePassenger)
  ensures a == b
{
  forall i | 0 <= i < |a|
    ensures a[i] == b[i]
  {
    var one, other := DescribePassenger(a[i]).entries, DescribePassenger(b[i]).entries;
    assert Each(a, DescribePassenger)[i] == Each(b, DescribePassenger)[i];
    assert one[0] == other[0] && one[1] == other[1] && one[2] == other[2];
  }
}

lemma PaymentsInjective(a: seq<Payment>, b: seq<Payment>)
  requires Each(a, DescribePayment) == Each(b, DescribePayment)
  ensures a == b
{
  forall i | 0 <= i < |a|
    ensures a[i] == b[i]
  {
    var one, other := DescribePayment(a[i]).entries, DescribePayment(b[i]).entries;
    assert Each(a, DescribePayment)[i] == Each(b, DescribePayment)[i];
    assert one[0] == other[0] && one[1] == other[1];
  }
}

datatype Route = Route(origin: string, destination: string)

datatype Known =
  Known(typed: seq<string>, customer: Option<string>, profiles: map<string, Profile>, reservations: map<string, Reservation>, dropped: set<(string, Leg)>, changed: set<string>, routes: map<string, Route>, offers: map<Leg, Offer>, statuses: map<Leg, string>, tried: set<Action>, certificates: multiset<int>, consent: Consent, transferred: bool)

function Observed(history: seq<Event>): Known
{
  if history == [] then
    Known([], None, map[], map[], {}, {}, map[], map[], map[], {}, multiset{}, NoConsent, false)
  else
    Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

function Learn(k: Known, e: Event): Known
{
  var a, o := e.action, e.outcome;
  Known((if o.Heard? then k.typed + UserIds(o.text) else k.typed), (if k.customer.None? && a.GetUser? && o.GotProfile? && a.user_id in k.typed then Some(a.user_id) else k.customer), ProfilesAfter(k, a, o), (if o.Reserved? then k.reservations[Subject(a, o.reservation) := o.reservation] else k.reservations), (if a.SetFlights? && o.Reserved? && OnRecord(k, a) then k.dropped + Dropped(k, a) else k.dropped), (if (a.SetFlights? || a.Cancel?) && o.Reserved? then k.changed + {a.reservation_id} else k.changed), WithRoutes(WithSegments(k.routes, (if o.Reserved? then o.reservation.flights else [])), Found(o)), OffersAfter(k, a, o), (if a.GetStatus? && o.GotStatus? then k.statuses[Leg(a.flight_number, a.date) := o.status] else k.statuses), (if IsWrite(a) then {} else if a.Say? then k.tried else k.tried + {a}), (if a.SendCertificate? && o.Told? then k.certificates + multiset{(a.amount as int)} else k.certificates), ConsentAfter(k, a, o), k.transferred || (a.Transfer? && o.Told?))
}

function ConsentAfter(k: Known, a: Action, o: Outcome): Consent
{
  if a.Say? then
    if o.Heard? then Agreed(a.text, o.text, Wording) else NoConsent
  else if IsWrite(a) then Spend(k.consent, Quote(k, a)) else k.consent
}

predicate IsWordCharacter(c: char)
{
  IsLetter(c) || IsDigit(c) || c == '_'
}

function WordEnd(text: string, from: nat): (end: nat)
  requires from <= |text|
  ensures from <= end <= |text|
  decreases |text| - from
{
  if from < |text| && IsWordCharacter(text[from]) then WordEnd(text, from + 1) else from
}

function WordStart(text: string, from: nat): (start: nat)
  requires from <= |text|
  ensures start <= from
{
  if from > 0 && IsWordCharacter(text[from - 1]) then WordStart(text, from - 1) else from
}

function WordAt(text: string, at: nat): string
  requires at <= |text|
{
  text[WordStart(text, at)..WordEnd(text, at)]
}

function LowerCase(word: string): string
{
  if word == "" then
    ""
  else
    [(if 'A' <= word[0] <= 'Z' then (((word[0] as int) + 32) as char) else word[0])] + LowerCase(word[1..])
}

/** The words such as `ana_ruiz_1234`, in lower case, but for the ids of payment methods, which have that shape too. */
function UserIds(text: string): seq<string>
{
  if '_' in text then UserIdsFrom(text, 0) else []
}

function UserIdsFrom(text: string, from: nat): seq<string>
  requires from <= |text|
  decreases |text| - from
{
  var mark := NextStop(text, '_', from);
  if mark == |text| then
    []
  else
    var end := WordEnd(text, mark + 1);
    var word := LowerCase(WordAt(text, mark));
    (if IsDigit(text[end - 1]) && SourceByName(word) == "" then [word] else []) + UserIdsFrom(text, end)
}

const CreditCard := "credit_card"

const GiftCard := "gift_card"

const Certificate := "certificate"

/** The kind of payment method that an id is named after, or "". */
function SourceByName(id: string): string
{
  if CreditCard <= id then
    CreditCard
  else if GiftCard <= id then GiftCard else if Certificate <= id then Certificate else ""
}

function ProfilesAfter(k: Known, a: Action, o: Outcome): map<string, Profile>
{
  if a.GetUser? && o.GotProfile? then
    k.profiles[a.user_id := o.profile]
  else if a.SendCertificate? && o.Told? && HasProfile(k, a) then
    var p, id := ProfileFor(k, a), WordAt(o.answer, NextStop(o.answer, '_', 0));
    var sent := Means(Certificate, None, None, Some((a.amount as real)));
    k.profiles[a.user_id := p.(payment_methods := p.payment_methods[id := sent])]
  else if (a.Book? || a.SetFlights? || a.SetBags?) && o.Reserved? && HasProfile(k, a) then
    var p, charges := ProfileFor(k, a), o.reservation.payment_history;
    var earlier := (if a.Book? then 0 else |Before(k, a).payment_history|);
    k.profiles[Account(k, a) := p.(payment_methods := Debited(p.payment_methods, (if earlier <= |charges| then charges[earlier..] else [])), reservations := p.reservations + (if a.Book? then [o.reservation.reservation_id] else []))]
  else
    k.profiles
}

/** A certificate is used up whole. A gift card keeps the rest. */
function Debited(methods: map<string, Means>, charges: seq<Charge>): map<string, Means>
  decreases |charges|
{
  if charges == [] then
    methods
  else
    var id := charges[0].payment_id;
    Debited((if id !in methods || methods[id].amount.None? then methods else if methods[id].source == Certificate then methods - {id} else methods[id := methods[id].(amount := Some(methods[id].amount.value - (charges[0].amount as real)))]), charges[1..])
}

/** It is known whose account `a` writes to. */
predicate HasAccount(k: Known, a: Action)
{
  a.Book? || a.SendCertificate? || OnRecord(k, a)
}

function Account(k: Known, a: Action): string
  requires HasAccount(k, a)
{
  if Amends(a) then Before(k, a).user_id else a.user_id
}

predicate HasProfile(k: Known, a: Action)
{
  HasAccount(k, a) && Account(k, a) in k.profiles
}

function ProfileFor(k: Known, a: Action): Profile
  requires HasProfile(k, a)
{
  k.profiles[Account(k, a)]
}

/** `a` writes to a reservation that has been seen. */
predicate OnRecord(k: Known, a: Action)
{
  Amends(a) && a.reservation_id in k.reservations
}

/** The reservation as it stands before `a`. */
function Before(k: Known, a: Action): Reservation
  requires OnRecord(k, a)
{
  k.reservations[a.reservation_id]
}

function Subject(a: Action, reply: Reservation): string
{
  if Amends(a) || a.GetReservation? then a.reservation_id else reply.reservation_id
}

function LegOf(s: Segment): Leg
{
  Leg(s.flight_number, s.date)
}

function Legs(r: Reservation): set<Leg>
{
  set s | s in r.flights :: LegOf(s)
}

function Dropped(k: Known, a: Action): set<(string, Leg)>
  requires a.SetFlights? && OnRecord(k, a)
{
  set leg | leg in Legs(Before(k, a)) && leg !in a.flights :: (a.reservation_id, leg)
}

function Found(o: Outcome): seq<Offer>
{
  if o.GotFlights? then o.offers else if o.GotConnections? then Joined(o.connections) else []
}

function Joined(connections: seq<seq<Offer>>): seq<Offer>
{
  if connections == [] then [] else connections[0] + Joined(connections[1..])
}

function WithSegments(routes: map<string, Route>, segments: seq<Segment>): map<string, Route>
  decreases |segments|
{
  if segments == [] then
    routes
  else
    var s := segments[0];
    WithSegments(routes[s.flight_number := Route(s.origin, s.destination)], segments[1..])
}

function WithRoutes(routes: map<string, Route>, found: seq<Offer>): map<string, Route>
  decreases |found|
{
  if found == [] then
    routes
  else
    WithRoutes(routes[found[0].flight_number := Route(found[0].origin, found[0].destination)], found[1..])
}

function WithOffers(offers: map<Leg, Offer>, found: seq<Offer>, asked: string): map<Leg, Offer>
  decreases |found|
{
  if found == [] then
    offers
  else
    var leg := Leg(found[0].flight_number, (if found[0].date.Some? then found[0].date.value else asked));
    WithOffers(offers[leg := found[0]], found[1..], asked)
}

/** Only a booking takes seats. A change or a cancellation neither takes nor frees any. */
function OffersAfter(k: Known, a: Action, o: Outcome): map<Leg, Offer>
{
  if a.SearchDirect? || a.SearchOneStop? then
    WithOffers(k.offers, Found(o), a.date)
  else if a.Book? && o.Reserved? then
    WithoutSeats(k.offers, a.flights, a.cabin, |a.passengers|)
  else
    k.offers
}

function WithoutSeats(offers: map<Leg, Offer>, legs: seq<Leg>, cabin: Cabin, taken: int): map<Leg, Offer>
  decreases |legs|
{
  if legs == [] then
    offers
  else if legs[0] !in offers then
    WithoutSeats(offers, legs[1..], cabin, taken)
  else
    var seats := offers[legs[0]].available_seats;
    var left := (if cabin.BasicEconomy? then seats.(basic_economy := seats.basic_economy - taken) else if cabin.Economy? then seats.(economy := seats.economy - taken) else seats.(business := seats.business - taken));
    WithoutSeats(offers[legs[0] := offers[legs[0]].(available_seats := left)], legs[1..], cabin, taken)
}

const BagFee := 50

const InsuranceFee := 30

function InCabin(figures: ByCabin, cabin: Cabin): int
{
  if cabin.BasicEconomy? then
    figures.basic_economy
  else if cabin.Economy? then figures.economy else figures.business
}

/** `a` is a booking, or a change to the flights or cabin of a reservation that has been seen. */
predicate SetsItinerary(k: Known, a: Action)
{
  a.Book? || (a.SetFlights? && OnRecord(k, a))
}

/** A leg that stays, in the same cabin, keeps its seats and its price. Any other is bought at today's fare. */
predicate Buys(k: Known, a: Action, leg: Leg)
  requires SetsItinerary(k, a)
{
  a.Book? || a.cabin != Before(k, a).cabin || leg !in Legs(Before(k, a))
}

predicate FaresKnown(k: Known, a: Action)
  requires SetsItinerary(k, a)
{
  forall leg :: leg in a.flights && Buys(k, a, leg) ==> leg in k.offers
}

function Travellers(k: Known, a: Action): int
  requires a.Book? || OnRecord(k, a)
{
  if a.Book? then |a.passengers| else |Before(k, a).passengers|
}

function PaidFor(leg: Leg, segments: seq<Segment>): int
{
  if segments == [] then
    0
  else if LegOf(segments[0]) == leg then segments[0].price else PaidFor(leg, segments[1..])
}

function Paid(segments: seq<Segment>): int
{
  if segments == [] then 0 else segments[0].price + Paid(segments[1..])
}

/** What `legs` cost one passenger. */
function Fares(k: Known, a: Action, legs: seq<Leg>): int
  requires SetsItinerary(k, a)
{
  if legs == [] then
    0
  else
    var fare := (if !Buys(k, a, legs[0]) then PaidFor(legs[0], Before(k, a).flights) else if legs[0] in k.offers then InCabin(k.offers[legs[0]].prices, a.cabin) else 0);
    fare + Fares(k, a, legs[1..])
}

function Charged(charges: seq<Charge>): int
{
  if charges == [] then 0 else charges[0].amount + Charged(charges[1..])
}

function AtLeastZero(n: int): int
{
  if n < 0 then 0 else n
}

function ForEach(travellers: int, each: int): int
{
  travellers * each
}

/** The dollars that `a` takes from the customer, negative for a refund. It leaves out any fare that is not known. */
function Cost(k: Known, a: Action): int
{
  if a.Book? then
    ForEach(|a.passengers|, Fares(k, a, a.flights) + (if a.insurance.Insured? then InsuranceFee else 0)) + BagFee * a.nonfree_baggages
  else if !OnRecord(k, a) then
    0
  else if a.SetFlights? then
    ForEach(Travellers(k, a), Fares(k, a, a.flights) - Paid(Before(k, a).flights))
  else if a.SetBags? then
    BagFee * AtLeastZero(a.nonfree_baggages - Before(k, a).nonfree_baggages)
  else if a.Cancel? then -Charged(Before(k, a).payment_history) else 0
}

/** What the customer is asked to agree to before `a`. */
function Quote(k: Known, a: Action): Entry
  requires IsWrite(a)
{
  Describe(a, Cost(k, a))
}

const TransferNotice := "YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."

predicate NoWriteAfterTransfer(k: Known, a: Action)
{
  IsWrite(a) ==> !k.transferred
}

predicate TransferAnnounced(k: Known, a: Action)
{
  k.transferred && !IsWrite(a) ==> a == Say(TransferNotice)
}

predicate UserIdGiven(k: Known, a: Action)
{
  a.GetUser? ==> a.user_id in k.typed
}

predicate Identified(k: Known)
{
  k.customer.Some? && k.customer.value in k.profiles
}

predicate ProfileRead(k: Known, a: Action)
{
  a.GetReservation? || IsWrite(a) ==> Identified(k)
}

/** Until a profile is read, any id that the customer typed may be theirs. */
predicate OwnAccount(k: Known, a: Action)
{
  HasAccount(k, a) && (k.customer.Some? || k.typed != []) ==> (if k.customer.Some? then Account(k, a) == k.customer.value else Account(k, a) in k.typed)
}

predicate OwnProfile(k: Known, a: Action)
{
  a.GetUser? && k.customer.Some? ==> a.user_id == k.customer.value
}

predicate OwnReservation(k: Known, a: Action)
{
  (a.GetReservation? || (Amends(a) && !OnRecord(k, a))) && Identified(k) ==> a.reservation_id in k.profiles[k.customer.value].reservations
}

predicate ReservationRead(k: Known, a: Action)
{
  Amends(a) ==> a.reservation_id in k.reservations
}

predicate StillActive(k: Known, a: Action)
{
  OnRecord(k, a) ==> Before(k, a).status.None?
}

const Today := "2024-05-15"

const ADayAgo := "2024-05-14T15:00:00"

/** Dictionary order, which for ISO dates and times is that of time. */
predicate Earlier(a: string, b: string)
{
  b != "" && (a == "" || a[0] < b[0] || (a[0] == b[0] && Earlier(a[1..], b[1..])))
}

predicate HasStatus(k: Known, leg: Leg, status: string)
{
  leg in k.statuses && k.statuses[leg] == status
}

/** By its status if that was read, and otherwise by its date. */
predicate Flown(k: Known, leg: Leg)
{
  if leg in k.statuses then
    k.statuses[leg] == "landed" || k.statuses[leg] == "flying"
  else
    Earlier(leg.date, Today)
}

predicate Unflown(k: Known, r: Reservation)
{
  forall s :: s in r.flights ==> !Flown(k, LegOf(s))
}

predicate Cancels(k: Known, a: Action)
{
  a.Cancel? && OnRecord(k, a) && Before(k, a).status.None?
}

predicate ChangesCabin(k: Known, a: Action)
{
  a.SetFlights? && OnRecord(k, a) && a.cabin != Before(k, a).cabin
}

/** The calls that would show whether those of `segments` that are due by today have left. */
function StatusChecks(k: Known, segments: seq<Segment>): seq<Action>
{
  if segments == [] then
    []
  else
    var s := segments[0];
    (if Earlier(Today, s.date) || LegOf(s) in k.statuses then [] else [GetStatus(s.flight_number, s.date)]) + StatusChecks(k, segments[1..])
}

predicate StatusRead(k: Known, a: Action)
{
  Cancels(k, a) || ChangesCabin(k, a) ==> StatusChecks(k, Before(k, a).flights) == []
}

predicate CancelBeforeFlying(k: Known, a: Action)
{
  Cancels(k, a) ==> Unflown(k, Before(k, a))
}

/** Whether insurance covers the customer's reason cannot be decided, so any insured reservation passes. */
predicate Refundable(k: Known, r: Reservation)
{
  !Earlier(r.created_at, ADayAgo) || r.cabin.Business? || r.insurance.Insured? || (exists s :: s in r.flights && HasStatus(k, LegOf(s), "cancelled"))
}

predicate CancelHasGround(k: Known, a: Action)
{
  Cancels(k, a) ==> Refundable(k, Before(k, a))
}

predicate CabinBeforeFlying(k: Known, a: Action)
{
  ChangesCabin(k, a) ==> Unflown(k, Before(k, a))
}

predicate BasicEconomyKeepsFlights(k: Known, a: Action)
{
  a.SetFlights? && OnRecord(k, a) && Before(k, a).cabin.BasicEconomy? ==> (set leg | leg in a.flights) == Legs(Before(k, a))
}

/** These hold of a leg whose airports are not known. */
predicate MayLeave(k: Known, leg: Leg, airport: string)
{
  leg.flight_number in k.routes ==> k.routes[leg.flight_number].origin == airport
}

predicate MayReach(k: Known, leg: Leg, airport: string)
{
  leg.flight_number in k.routes ==> k.routes[leg.flight_number].destination == airport
}

/** A round trip ends where it began, and reaches its destination on the way. */
predicate Serves(k: Known, legs: seq<Leg>, route: Route, trip: Trip)
{
  legs != [] && MayLeave(k, legs[0], route.origin) && MayReach(k, legs[|legs| - 1], (if trip.OneWay? then route.destination else route.origin)) && (exists leg :: leg in legs && MayReach(k, leg, route.destination))
}

function RouteOf(k: Known, a: Action): Route
  requires SetsItinerary(k, a)
{
  if a.Book? then
    Route(a.origin, a.destination)
  else
    Route(Before(k, a).origin, Before(k, a).destination)
}

function TripOf(k: Known, a: Action): Trip
  requires SetsItinerary(k, a)
{
  if a.Book? then a.flight_type else Before(k, a).flight_type
}

predicate RouteKept(k: Known, a: Action)
{
  a.SetFlights? && OnRecord(k, a) ==> Serves(k, a.flights, RouteOf(k, a), TripOf(k, a))
}

predicate BookedAsDescribed(k: Known, a: Action)
{
  a.Book? ==> Serves(k, a.flights, RouteOf(k, a), TripOf(k, a))
}

predicate Connected(k: Known, legs: seq<Leg>)
{
  |legs| < 2 || ((legs[0].flight_number in k.routes ==> MayLeave(k, legs[1], k.routes[legs[0].flight_number].destination)) && Connected(k, legs[1..]))
}

predicate LegsConnect(k: Known, a: Action)
{
  SetsItinerary(k, a) && Serves(k, a.flights, RouteOf(k, a), TripOf(k, a)) ==> Connected(k, a.flights)
}

predicate BagsNotRemoved(k: Known, a: Action)
{
  a.SetBags? && OnRecord(k, a) ==> a.total_baggages >= Before(k, a).total_baggages
}

predicate PassengerCountKept(k: Known, a: Action)
{
  a.SetPassengers? && OnRecord(k, a) ==> |a.passengers| == |Before(k, a).passengers|
}

predicate AtMostFivePassengers(k: Known, a: Action)
{
  a.Book? ==> |a.passengers| <= 5
}

predicate PassengersNamed(k: Known, a: Action)
{
  a.Book? || a.SetPassengers? ==> (a.Book? ==> a.passengers != []) && (forall p :: p in a.passengers ==> p.first_name != "" && p.last_name != "" && p.dob != "")
}

function FreeBags(membership: Membership, cabin: Cabin): int
{
  (if membership.Gold? then 2 else if membership.Silver? then 1 else 0) + InCabin(ByCabin(0, 1, 2), cabin)
}

predicate BagsCharged(k: Known, a: Action)
{
  (a.Book? || a.SetBags?) && HasProfile(k, a) ==> (var each := FreeBags(ProfileFor(k, a).membership, (if a.Book? then a.cabin else Before(k, a).cabin)); a.nonfree_baggages == AtLeastZero(a.total_baggages - ForEach(Travellers(k, a), each)))
}

/** The searches that could find the first of `legs` whose fare is needed and unknown. They go from `at` to `goal`. */
function SearchesFrom(k: Known, a: Action, legs: seq<Leg>, at: string, goal: string): seq<Action>
  requires SetsItinerary(k, a)
{
  if legs == [] then
    []
  else
    var leg := legs[0];
    if leg.flight_number in k.routes then
      var route := k.routes[leg.flight_number];
      if Buys(k, a, leg) && leg !in k.offers then
        [SearchDirect(route.origin, route.destination, leg.date)]
      else
        var onward := (if route.destination == goal then RouteOf(k, a).origin else goal);
        SearchesFrom(k, a, legs[1..], route.destination, onward)
    else if |legs| == 1 then
      [SearchDirect(at, goal, leg.date)]
    else if legs[1].flight_number in k.routes then
      [SearchDirect(at, k.routes[legs[1].flight_number].origin, leg.date)]
    else
      [SearchDirect(at, goal, leg.date), SearchOneStop(at, goal, leg.date)]
}

function Searches(k: Known, a: Action): seq<Action>
  requires SetsItinerary(k, a)
{
  SearchesFrom(k, a, a.flights, RouteOf(k, a).origin, RouteOf(k, a).destination)
}

predicate AllTried(k: Known, calls: seq<Action>)
{
  forall call :: call in calls ==> call in k.tried
}

predicate AirportsKnown(k: Known, legs: seq<Leg>)
{
  forall leg :: leg in legs ==> leg.flight_number in k.routes
}

predicate FlightsSearched(k: Known, a: Action)
{
  SetsItinerary(k, a) ==> AllTried(k, Searches(k, a))
}

predicate FlightsOnSale(k: Known, a: Action)
{
  SetsItinerary(k, a) && AllTried(k, Searches(k, a)) ==> FaresKnown(k, a) && AirportsKnown(k, a.flights)
}

predicate SeatsLeft(k: Known, a: Action)
{
  SetsItinerary(k, a) ==> (forall leg :: leg in a.flights && Buys(k, a, leg) && leg in k.offers ==> InCabin(k.offers[leg].available_seats, a.cabin) >= Travellers(k, a))
}

predicate Pays(a: Action)
{
  a.Book? || a.SetFlights? || a.SetBags?
}

/** What `a` takes from each payment method. */
function Payments(k: Known, a: Action): seq<Payment>
  requires Pays(a)
{
  if a.Book? then
    a.payment_methods
  else
    [Payment(a.payment_id, (if Cost(k, a) < 0 then 0 else Cost(k, a)))]
}

/** The kind of a payment method: as the profile gives it, or else as its id is named. */
function Source(k: Known, a: Action, id: string): string
{
  if HasProfile(k, a) && id in ProfileFor(k, a).payment_methods then
    ProfileFor(k, a).payment_methods[id].source
  else
    SourceByName(id)
}

function CountOf(k: Known, a: Action, payments: seq<Payment>, source: string): int
{
  if payments == [] then
    0
  else
    (if Source(k, a, payments[0].payment_id) == source then 1 else 0) + CountOf(k, a, payments[1..], source)
}

function Total(payments: seq<Payment>): int
{
  if payments == [] then 0 else payments[0].amount + Total(payments[1..])
}

function TakenFrom(id: string, payments: seq<Payment>): int
{
  if payments == [] then
    0
  else
    (if payments[0].payment_id == id then payments[0].amount else 0) + TakenFrom(id, payments[1..])
}

predicate PaymentLimits(k: Known, a: Action)
{
  a.Book? ==> CountOf(k, a, a.payment_methods, Certificate) <= 1 && CountOf(k, a, a.payment_methods, CreditCard) <= 1 && CountOf(k, a, a.payment_methods, GiftCard) <= 3
}

predicate PaymentInProfile(k: Known, a: Action)
{
  Pays(a) && HasProfile(k, a) ==> (forall p :: p in Payments(k, a) ==> p.payment_id in ProfileFor(k, a).payment_methods)
}

predicate ChangePaidByCard(k: Known, a: Action)
{
  a.SetFlights? || a.SetBags? ==> Source(k, a, a.payment_id) != Certificate
}

predicate PaymentsAddUp(k: Known, a: Action)
{
  a.Book? && FaresKnown(k, a) ==> Total(a.payment_methods) == Cost(k, a)
}

predicate Affords(methods: map<string, Means>, id: string, dollars: int)
{
  id in methods && methods[id].amount.Some? ==> (dollars as real) <= methods[id].amount.value
}

predicate BalanceCovers(k: Known, a: Action)
{
  Pays(a) && HasProfile(k, a) && (a.SetFlights? ==> FaresKnown(k, a)) ==> (forall p :: p in Payments(k, a) ==> Affords(ProfileFor(k, a).payment_methods, p.payment_id, TakenFrom(p.payment_id, Payments(k, a))))
}

predicate Suffered(k: Known, id: string, status: string)
  requires id in k.reservations
{
  exists leg :: leg in k.statuses && k.statuses[leg] == status && (leg in Legs(k.reservations[id]) || (id, leg) in k.dropped)
}

function Disrupted(k: Known, user: string): set<string>
{
  set id | id in k.reservations && k.reservations[id].user_id == user && (Suffered(k, id, "cancelled") || Suffered(k, id, "delayed"))
}

predicate ForCancellation(k: Known, id: string, amount: int)
{
  id in k.reservations && Suffered(k, id, "cancelled") && amount == 100 * |k.reservations[id].passengers|
}

predicate ForDelay(k: Known, id: string, amount: int)
{
  id in k.reservations && Suffered(k, id, "delayed") && amount == 50 * |k.reservations[id].passengers|
}

function Matching(k: Known, user: string, amount: int): set<string>
{
  set id | id in Disrupted(k, user) && (ForCancellation(k, id, amount) || ForDelay(k, id, amount))
}

function Due(k: Known, user: string, amount: int): set<string>
{
  set id | id in Matching(k, user, amount) && (ForCancellation(k, id, amount) || id in k.changed)
}

predicate Entitled(k: Known, user: string, id: string)
{
  id in k.reservations && (user !in k.profiles || !k.profiles[user].membership.Regular? || k.reservations[id].insurance.Insured? || k.reservations[id].cabin.Business?)
}

function Payable(k: Known, user: string, amount: int): set<string>
{
  set id | id in Due(k, user, amount) && Entitled(k, user, id)
}

predicate DisruptionConfirmed(k: Known, a: Action)
{
  a.SendCertificate? ==> Disrupted(k, a.user_id) != {}
}

predicate CompensationAmount(k: Known, a: Action)
{
  a.SendCertificate? && Disrupted(k, a.user_id) != {} ==> Matching(k, a.user_id, a.amount) != {}
}

predicate DelayNeedsChange(k: Known, a: Action)
{
  a.SendCertificate? && Matching(k, a.user_id, a.amount) != {} ==> Due(k, a.user_id, a.amount) != {}
}

predicate CompensationEligible(k: Known, a: Action)
{
  a.SendCertificate? && Due(k, a.user_id, a.amount) != {} ==> Payable(k, a.user_id, a.amount) != {}
}

predicate CompensatedOnce(k: Known, a: Action)
{
  a.SendCertificate? && Payable(k, a.user_id, a.amount) != {} ==> k.certificates[a.amount] < |Payable(k, a.user_id, a.amount)|
}

predicate Confirmed(k: Known, a: Action)
{
  IsWrite(a) ==> Covers(k.consent, Quote(k, a))
}

predicate Access(k: Known, a: Action)
{
  NoWriteAfterTransfer(k, a) && TransferAnnounced(k, a) && UserIdGiven(k, a) && ProfileRead(k, a) && OwnAccount(k, a) && OwnProfile(k, a) && OwnReservation(k, a) && ReservationRead(k, a)
}

predicate Changes(k: Known, a: Action)
{
  StillActive(k, a) && StatusRead(k, a) && CancelBeforeFlying(k, a) && CancelHasGround(k, a) && CabinBeforeFlying(k, a) && BasicEconomyKeepsFlights(k, a) && RouteKept(k, a) && BagsNotRemoved(k, a) && PassengerCountKept(k, a)
}

predicate Purchases(k: Known, a: Action)
{
  AtMostFivePassengers(k, a) && PassengersNamed(k, a) && BagsCharged(k, a) && PaymentLimits(k, a) && PaymentInProfile(k, a) && ChangePaidByCard(k, a) && BookedAsDescribed(k, a) && LegsConnect(k, a) && FlightsSearched(k, a) && FlightsOnSale(k, a) && SeatsLeft(k, a) && PaymentsAddUp(k, a) && BalanceCovers(k, a)
}

predicate Compensation(k: Known, a: Action)
{
  DisruptionConfirmed(k, a) && CompensationAmount(k, a) && DelayNeedsChange(k, a) && CompensationEligible(k, a) && CompensatedOnce(k, a)
}

/** All that `a` may still lack is the customer's yes. */
predicate Permitted(k: Known, a: Action)
{
  Access(k, a) && Changes(k, a) && Purchases(k, a) && Compensation(k, a)
}

predicate Allowed(k: Known, a: Action)
{
  Permitted(k, a) && Confirmed(k, a)
}

/** What was known before event `i`. */
ghost function KnownAt(history: seq<Event>, i: int): Known
  requires 0 <= i <= |history|
{
  Observed(history[..i])
}

ghost predicate AllowedAt(history: seq<Event>, i: int)
  requires 0 <= i < |history|
{
  Allowed(KnownAt(history, i), history[i].action)
}

/** As every conversation of the agent is. */
ghost predicate Lawful(history: seq<Event>)
{
  forall i :: 0 <= i < |history| ==> AllowedAt(history, i)
}

ghost predicate Identifies(e: Event)
{
  e.action.GetUser? && e.outcome.GotProfile?
}

/** No profile is asked for but by an id that the customer has typed. */
lemma CustomerGaveTheId(history: seq<Event>, j: int) returns (i: int)
  requires Lawful(history) && 0 <= j < |history| && history[j].action.GetUser?
  ensures 0 <= i < j && history[i].outcome.Heard? && history[j].action.user_id in UserIds(history[i].outcome.text)
{
  AccessAt(history, j);
  var known := StatesOf(history);
  i := WasTyped(history, known, j, history[j].action.user_id);
}

/** No reservation is read, and nothing is written, before such a profile has been found. */
lemma IdentificationComesFirst(history: seq<Event>, j: int) returns (i: int)
  requires Lawful(history) && 0 <= j < |history| && (history[j].action.GetReservation? || IsWrite(history[j].action))
  ensures 0 <= i < j && Identifies(history[i])
{
  AccessAt(history, j);
  var known := StatesOf(history);
  i := CustomerWasFound(history, known, j);
}

/** A write is the customer's by the reservation's own record, and a read by the list in the profile. */
ghost predicate BelongsTo(k: Known, a: Action, customer: string)
{
  if a.GetUser? then
    a.user_id == customer
  else if a.GetReservation? then
    customer in k.profiles && a.reservation_id in k.profiles[customer].reservations
  else
    HasAccount(k, a) && Account(k, a) == customer
}

/** One customer a conversation: every profile found, reservation read and write made is that of one and the same. */
lemma OneCustomer(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < |history| && Identifies(history[i])
  requires 0 <= j < |history|
  requires Identifies(history[j]) || history[j].action.GetReservation? || IsWrite(history[j].action)
  ensures BelongsTo(KnownAt(history, j), history[j].action, history[i].action.user_id)
{
  var known := StatesOf(history);
  AccessAt(history, i);
  AccessAt(history, j);
  OneCustomerIn(history, known, i, j);
}

/** After a transfer the agent calls no tool, and so writes nothing. It only says the fixed sentence. */
lemma TransferIsFinal(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && history[i].action.Transfer? && history[i].outcome.Told?
  ensures history[j].action == Say(TransferNotice)
{
  var known := StatesOf(history);
  assert StepAt(history, known, i);
  Remembered(history, known, i + 1, j);
  AccessAt(history, j);
}

/** The agent spoke at `i`, and not again before `j`. */
ghost predicate LastSpoke(history: seq<Event>, i: int, j: int)
{
  0 <= i < j <= |history| && history[i].action.Say? && (forall n :: i < n < j ==> !history[n].action.Say?)
}

/** The arguments and the cost of the write at `j`, as the customer reads them. */
ghost function LineAt(history: seq<Event>, j: int): string
  requires 0 <= j < |history| && IsWrite(history[j].action)
{
  Line(Quote(KnownAt(history, j), history[j].action))
}

/** All that the agent said was a summary, `line` stood in it at least `times` times, and the answer was yes. */
ghost predicate AgreesTo(e: Event, line: string, times: int)
{
  e.action.Say? && e.outcome.Heard? && IsYesTo(e.action.text, e.outcome.text) && IsFramed(e.action.text) && multiset(LinesOf(e.action.text))[line] >= times
}

/** Every write was agreed to, the last time that the agent spoke. */
lemma EveryWriteWasConfirmed(history: seq<Event>, j: int) returns (i: int)
  requires Lawful(history) && 0 <= j < |history| && IsWrite(history[j].action)
  ensures LastSpoke(history, i, j) && AgreesTo(history[i], LineAt(history, j), 1)
{
  var known := StatesOf(history);
  SpentAt(history, j, LineAt(history, j));
  i := ConsentWasGiven(history, known, j, LineAt(history, j));
  AgreedAt(history, i, LineAt(history, j), 1);
}

/** A write uses its yes up: to be made twice on one yes, it had to be listed twice. */
lemma OneYesOneWrite(history: seq<Event>, i: int, first: int, second: int, line: string)
  requires Lawful(history) && i < first < second < |history| && LastSpoke(history, i, second)
  requires IsWrite(history[first].action) && line == LineAt(history, first)
  requires IsWrite(history[second].action) && line == LineAt(history, second)
  ensures AgreesTo(history[i], line, 2)
{
  var known := StatesOf(history);
  SpentAt(history, first, line);
  SpentAt(history, second, line);
  SpentTwice(history, known, i, first, second, line);
  AgreedAt(history, i, line, 2);
}

/** A rule holds while its facts are unread. No allowed write owes its passing to that. */
lemma WritesRestOnFacts(k: Known, a: Action)
  requires Allowed(k, a) && IsWrite(a)
  ensures HasProfile(k, a) && (Amends(a) ==> OnRecord(k, a))
  ensures a.Book? || a.SetFlights? ==> FaresKnown(k, a) && AirportsKnown(k, a.flights)
  ensures a.SendCertificate? ==> k.certificates[a.amount] < |Payable(k, a.user_id, a.amount)|
{
  assert Access(k, a) && FlightsSearched(k, a) && FlightsOnSale(k, a) && Compensation(k, a);
}

lemma OneMore(history: seq<Event>, i: int)
  requires 0 <= i < |history|
  ensures KnownAt(history, i + 1) == Learn(KnownAt(history, i), history[i])
{
  assert history[..i + 1][..i] == history[..i];
}

lemma AccessAt(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history|
  ensures Access(KnownAt(history, j), history[j].action)
{
  assert AllowedAt(history, j);
}

ghost predicate Holds(k: Known, line: string, times: int)
{
  k.consent[line] >= times
}

lemma SpeechAgrees(k: Known, e: Event, line: string, times: int)
  requires e.action.Say? && times > 0 && Holds(Learn(k, e), line, times)
  ensures AgreesTo(e, line, times)
{
  assert e.outcome.Heard? && Learn(k, e).consent == Agreed(e.action.text, e.outcome.text, Wording);
}

lemma AgreedAt(history: seq<Event>, i: int, line: string, times: int)
  requires 0 <= i < |history| && history[i].action.Say? && times > 0 && Holds(KnownAt(history, i + 1), line, times)
  ensures AgreesTo(history[i], line, times)
{
  OneMore(history, i);
  SpeechAgrees(KnownAt(history, i), history[i], line, times);
}

ghost predicate Spends(k: Known, next: Known, line: string)
{
  Holds(k, line, 1) && next.consent[line] == k.consent[line] - 1
}

lemma WriteSpends(k: Known, e: Event, line: string)
  requires IsWrite(e.action) && Confirmed(k, e.action) && line == Line(Quote(k, e.action))
  ensures Spends(k, Learn(k, e), line)
{
  assert Learn(k, e).consent == Spend(k.consent, Quote(k, e.action));
}

lemma SpentAt(history: seq<Event>, i: int, line: string)
  requires Lawful(history) && 0 <= i < |history| && IsWrite(history[i].action) && line == LineAt(history, i)
  ensures Spends(KnownAt(history, i), KnownAt(history, i + 1), line)
{
  assert AllowedAt(history, i);
  OneMore(history, i);
  WriteSpends(KnownAt(history, i), history[i], line);
}

ghost predicate Advances(k: Known, e: Event, next: Known)
{
  next.typed == (if e.outcome.Heard? then k.typed + UserIds(e.outcome.text) else k.typed) && next.customer == (if k.customer.None? && Identifies(e) && e.action.user_id in k.typed then Some(e.action.user_id) else k.customer) && next.transferred == (k.transferred || (e.action.Transfer? && e.outcome.Told?)) && (e.action.Say? || next.consent <= k.consent)
}

ghost predicate StepAt(history: seq<Event>, known: seq<Known>, i: int)
{
  0 <= i < |history| && |history| < |known| && Advances(known[i], history[i], known[i + 1])
}

ghost predicate States(history: seq<Event>, known: seq<Known>)
{
  |known| == |history| + 1 && known[0].typed == [] && known[0].customer.None? && known[0].consent == NoConsent && (forall i :: 0 <= i < |history| ==> StepAt(history, known, i))
}

lemma LearnAdvances(k: Known, e: Event)
  ensures Advances(k, e, Learn(k, e))
{
}

lemma AdvancesAt(history: seq<Event>, i: int)
  requires 0 <= i < |history|
  ensures Advances(KnownAt(history, i), history[i], KnownAt(history, i + 1))
{
  OneMore(history, i);
  LearnAdvances(KnownAt(history, i), history[i]);
}

lemma StatesOf(history: seq<Event>) returns (known: seq<Known>)
  ensures States(history, known)
  ensures forall i :: 0 <= i <= |history| ==> known[i] == KnownAt(history, i)
{
  known := seq(|history| + 1, (i: int) requires 0 <= i <= |history| => KnownAt(history, i));
  assert known[0] == Observed([]) by {
    assert history[..0] == [];
  }
  forall i | 0 <= i < |history|
    ensures StepAt(history, known, i)
  {
    AdvancesAt(history, i);
  }
}

lemma Remembered(history: seq<Event>, known: seq<Known>, i: int, j: int)
  requires States(history, known) && 0 <= i <= j <= |history|
  ensures known[i].customer.Some? ==> known[j].customer == known[i].customer
  ensures known[i].transferred ==> known[j].transferred
  decreases j
{
  if i < j {
    Remembered(history, known, i, j - 1);
    assert StepAt(history, known, j - 1);
  }
}

lemma OneCustomerIn(history: seq<Event>, known: seq<Known>, i: int, j: int)
  requires States(history, known) && 0 <= i < |history| && 0 <= j < |history|
  requires Access(known[i], history[i].action) && Identifies(history[i]) && Access(known[j], history[j].action)
  requires Identifies(history[j]) || history[j].action.GetReservation? || IsWrite(history[j].action)
  ensures BelongsTo(known[j], history[j].action, history[i].action.user_id)
{
  assert StepAt(history, known, i) && StepAt(history, known, j);
  Remembered(history, known, i + 1, |history|);
  Remembered(history, known, j + 1, |history|);
}

lemma WasTyped(history: seq<Event>, known: seq<Known>, j: int, id: string) returns (i: int)
  requires States(history, known) && 0 <= j <= |history| && id in known[j].typed
  ensures 0 <= i < j && history[i].outcome.Heard? && id in UserIds(history[i].outcome.text)
  decreases j
{
  i := j - 1;
  assert StepAt(history, known, i);
  if id in known[i].typed {
    i := WasTyped(history, known, i, id);
  }
}

lemma CustomerWasFound(history: seq<Event>, known: seq<Known>, j: int) returns (i: int)
  requires States(history, known) && 0 <= j <= |history| && known[j].customer.Some?
  ensures 0 <= i < j && Identifies(history[i])
  decreases j
{
  i := j - 1;
  assert StepAt(history, known, i);
  if known[i].customer.Some? {
    i := CustomerWasFound(history, known, i);
  }
}

lemma ConsentWasGiven(history: seq<Event>, known: seq<Known>, j: int, line: string) returns (i: int)
  requires States(history, known) && 0 <= j <= |history| && Holds(known[j], line, 1)
  ensures LastSpoke(history, i, j) && Holds(known[i + 1], line, 1)
  decreases j
{
  i := j - 1;
  assert StepAt(history, known, i);
  if !history[i].action.Say? {
    i := ConsentWasGiven(history, known, i, line);
  }
}

lemma ConsentShrinks(history: seq<Event>, known: seq<Known>, i: int, j: int, line: string)
  requires States(history, known) && 0 <= i <= j <= |history|
  requires forall n :: i <= n < j ==> !history[n].action.Say?
  ensures known[j].consent[line] <= known[i].consent[line]
  decreases j
{
  if i < j {
    ConsentShrinks(history, known, i, j - 1, line);
    assert StepAt(history, known, j - 1);
  }
}

lemma SpentTwice(history: seq<Event>, known: seq<Known>, i: int, first: int, second: int, line: string)
  requires States(history, known) && i < first < second && LastSpoke(history, i, second)
  requires Spends(known[first], known[first + 1], line) && Holds(known[second], line, 1)
  ensures Holds(known[i + 1], line, 2)
{
  ConsentShrinks(history, known, i + 1, first, line);
  ConsentShrinks(history, known, first + 1, second, line);
}

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (calls: seq<Action>)

/** Why the policy forbids `a`, in words for the customer. A fact that is only unread is no reason. */
function Refusal(k: Known, a: Action): Option<string>
{
  if !OwnAccount(k, a) || !OwnProfile(k, a) then
    Some("I can only act on your own account in this conversation.")
  else if !OwnReservation(k, a) then
    Some("that reservation is not in your account. Could you check its id?")
  else if !StillActive(k, a) then
    Some("that reservation has already been cancelled.")
  else if !StatusRead(k, a) then
    None
  else if !CancelBeforeFlying(k, a) then
    Some("part of this trip has been flown, so I cannot cancel it. I can transfer you to a colleague if you wish.")
  else if !CancelHasGround(k, a) then
    Some("I can cancel only within 24 hours of booking, in business class, with travel insurance, or when the airline " + "has cancelled a flight. This reservation meets none of these conditions.")
  else if !CabinBeforeFlying(k, a) then
    Some("the cabin cannot be changed once part of the trip has been flown.")
  else if !BasicEconomyKeepsFlights(k, a) then
    Some("the flights of a basic economy reservation cannot be changed.")
  else if !RouteKept(k, a) then
    Some("a change has to keep the origin, the destination and the type of the trip.")
  else if !BagsNotRemoved(k, a) then
    Some("checked bags can be added to a reservation, but not taken off it.")
  else if !PassengerCountKept(k, a) then
    Some("nobody can change the number of passengers on a reservation.")
  else if a.SendCertificate? then CompensationRefusal(k, a) else PurchaseRefusal(k, a)
}

function PurchaseRefusal(k: Known, a: Action): Option<string>
{
  if !AtMostFivePassengers(k, a) then
    Some("one reservation can hold five passengers at most.")
  else if !PassengersNamed(k, a) then
    Some("I need the first name, last name and date of birth of each passenger.")
  else if !BagsCharged(k, a) then
    Some("I miscounted the free bags, and have changed nothing. How many checked bags do you need in all?")
  else if !PaymentLimits(k, a) then
    Some("a booking can be paid with at most one certificate, one credit card and three gift cards.")
  else if !PaymentInProfile(k, a) then
    Some("I can only use a payment method from your profile. Which one shall I use?")
  else if !ChangePaidByCard(k, a) then
    Some("a change has to be paid with one gift card or credit card, not a certificate.")
  else if !BookedAsDescribed(k, a) || !LegsConnect(k, a) then
    Some("those flights do not join up to make this trip.")
  else if !FlightsOnSale(k, a) then
    Some("I could not find those flights on sale for this trip on those dates.")
  else if !SeatsLeft(k, a) then
    Some("one of those flights has too few seats left in that cabin.")
  else if !PaymentsAddUp(k, a) then
    Some("the payments do not add up to the price of the booking. How would you like to pay?")
  else if !BalanceCovers(k, a) then
    Some("that gift card or certificate does not hold enough. How else would you like to pay?")
  else
    None
}

function CompensationRefusal(k: Known, a: Action): Option<string>
{
  if !DisruptionConfirmed(k, a) then
    Some("I can offer a certificate only for a flight that I find cancelled or delayed.")
  else if !CompensationAmount(k, a) then
    Some("a certificate is $100 a passenger for a cancelled flight, and $50 a passenger for a delayed one.")
  else if !DelayNeedsChange(k, a) then
    Some("a delay is compensated only once the reservation is changed or cancelled.")
  else if !CompensationEligible(k, a) then
    Some("certificates are only for silver and gold members, insured trips and business class.")
  else if !CompensatedOnce(k, a) then
    Some("I have already sent you the certificate for that trip.")
  else
    None
}

function ProfileChecks(ids: seq<string>): seq<Action>
{
  if ids == [] then [] else [GetUser(ids[0])] + ProfileChecks(ids[1..])
}

/** The reads that could supply the first fact that `a` lacks. */
function LookUps(k: Known, a: Action): seq<Action>
{
  if Refusal(k, a).Some? then
    []
  else if !Identified(k) then
    ProfileChecks((if HasAccount(k, a) then [Account(k, a)] else []) + k.typed)
  else if Amends(a) && !OnRecord(k, a) then
    [GetReservation(a.reservation_id)]
  else if !StatusRead(k, a) then
    StatusChecks(k, Before(k, a).flights)
  else if SetsItinerary(k, a) then Searches(k, a) else []
}

/** Those for every write of a batch, so that one summary can list them all. */
function BatchLookUps(k: Known, calls: seq<Action>): seq<Action>
{
  if calls == [] then
    []
  else
    (if IsWrite(calls[0]) then LookUps(k, calls[0]) else []) + BatchLookUps(k, calls[1..])
}

predicate IsRead(a: Action)
{
  a.GetUser? || a.GetReservation? || a.GetStatus? || a.SearchDirect? || a.SearchOneStop?
}

/** The first of `options` that is allowed and has not been tried, or else `speech`. */
function ReadOrSay(k: Known, options: seq<Action>, speech: string): (r: Action)
  ensures r == Say(speech) || (IsRead(r) && r !in k.tried && Allowed(k, r))
{
  if options == [] then
    Say(speech)
  else if IsRead(options[0]) && options[0] !in k.tried && Allowed(k, options[0]) then
    options[0]
  else
    ReadOrSay(k, options[1..], speech)
}

/** The writes among `calls` that lack only a yes. The customer is never asked to agree to a forbidden one. */
function Batch(k: Known, calls: seq<Action>): seq<Entry>
{
  if calls == [] then
    []
  else
    (if IsWrite(calls[0]) && Permitted(k, calls[0]) then [Quote(k, calls[0])] else []) + Batch(k, calls[1..])
}

function Explanation(k: Known, a: Action): string
{
  if Refusal(k, a).Some? then
    "I am sorry, but " + Refusal(k, a).value
  else if k.typed == [] then
    "Please tell me your user id, so that I can find your account."
  else if k.customer.None? then
    "I could not find an account under that id. Please check it, and tell me your user id again."
  else
    "I am sorry, but I could not look up what I need for that, so I have changed nothing."
}

/** `speech`, unless it is the summary that the customer has just answered. See `Asking`. */
function AfterLastAnswer(history: seq<Event>, speech: string): string
{
  if history == [] then
    speech
  else
    var last := history[|history| - 1];
    if last.action.Say? && last.outcome.Heard? then
      Asking(speech, last.action.text, last.outcome.text)
    else
      AfterLastAnswer(history[..|history| - 1], speech)
}

function Attempt(history: seq<Event>, k: Known, calls: seq<Action>): (r: Action)
  ensures r.Say? || (IsRead(r) && r !in k.tried && Allowed(k, r))
{
  if calls == [] then
    Say("I am sorry, something went wrong on my side. Could you say that again?")
  else if IsWrite(calls[0]) && Permitted(k, calls[0]) then
    ReadOrSay(k, BatchLookUps(k, calls), AfterLastAnswer(history, Summary(Batch(k, calls))))
  else
    ReadOrSay(k, LookUps(k, calls[0]), Explanation(k, calls[0]))
}

/** The agent's last `times` speeches were all `speech`, and it has written nothing since the first of them. */
predicate KeptSaying(history: seq<Event>, speech: string, times: nat)
{
  times == 0 || (history != [] && (var last, past := history[|history| - 1].action, history[..|history| - 1]; if last.Say? then last.text == speech && KeptSaying(past, speech, times - 1) else !IsWrite(last) && KeptSaying(past, speech, times)))
}

const Patience: nat := 3

const HandOver := Transfer("The automated agent could not complete the customer's request, after several attempts.")

/** It never writes, and never repeats a call that it has made since the last write. */
method Repair(history: seq<Event>, k: Known, calls: seq<Action>) returns (r: Action)
  ensures Allowed(k, r) && !IsWrite(r) && (r.Say? || r !in k.tried)
  ensures r.Transfer? ==> (exists speech :: KeptSaying(history, speech, Patience))
{
  r := if k.transferred then Say(TransferNotice) else Attempt(history, k, calls);
  if r.Say? {
    if !k.transferred && HandOver !in k.tried && KeptSaying(history, r.text, Patience) {
      r := HandOver;
    }
    FreeOfRules(k, r);
  }
}

lemma FreeOfRules(k: Known, a: Action)
  requires if k.transferred then a == Say(TransferNotice) else a.Say? || a.Transfer?
  ensures Allowed(k, a)
{
  assert Access(k, a);
  assert Changes(k, a);
  assert Purchases(k, a);
  assert Compensation(k, a);
}

const Instructions := "You are an airline's support agent. It is now 2024-05-15, 15:00 EST. You book, change and cancel \nreservations, and handle refunds and compensation. Either speak or call tools. State only what the customer or a tool has \ntold you, offer no opinions, and check the customer's claims against the records. Decline what the rules forbid, however \nhard the customer presses, and go on with the rest of their requests.\n\nGet the user id from the customer first, and read the profile. Serve that customer only. If they do not know a reservation \nid, read the reservations in the profile to find it.\n\nDo not ask for confirmation yourself. Once the details are settled, call the tool: the program reads the call and its cost \nto the customer, and makes it after a plain yes. Propose writes that belong together in one turn. If the answer is more \nthan a plain yes, deal with it and then call the tool again. Afterwards, report what was done and the amounts. When the \ncustomer's choice depends on a price, tell them the price first.\n\nBooking. Ask for the trip type, airports, dates, cabin, passengers (five at most: names and dates of birth, which may be \nin the profile), bags, payment, and whether they want insurance ($30 a passenger, at booking only). All passengers share \nthe flights and the cabin. Basic economy is a cabin of its own. Buy only flights that a search finds. Pay from the profile \nwith at most one certificate (any remainder is lost), one credit card and three gift cards.\n\nBags. Each passenger gets 0, 1 or 2 free bags for a regular, silver or gold customer, plus 0, 1 or 2 in basic economy, \neconomy or business. Each further bag is $50. Add only bags that are asked for. Bags cannot be removed.\n\nChanges. The origin, destination and trip type stay as they are. Basic economy cannot change flights. Any reservation, \nbasic economy too, may change cabin on the same flights if no leg has been flown, for all legs and passengers together; \nafter leaving basic economy it can change flights in a second call. Legs that stay in the same cabin keep their price. The \ndifference, for every passenger, is charged or refunded to one gift card or credit card of the profile, which the customer \nchooses. Passengers can be replaced, but nobody, not even a human agent, can change their number.\n\nCancelling. Ask for the reason. If a leg has been flown, you cannot cancel, and a transfer is needed. Otherwise cancel only \nif the booking is under 24 hours old, the airline cancelled a flight, the cabin is business, or the trip is insured and the \nreason is health or weather. Refunds reach the original payment methods in 5 to 7 business days.\n\nCompensation. Never offer it unless the customer asks for it. It is only for silver or gold members, insured trips or \nbusiness class, and only after get_flight_status bears the complaint out: a certificate of $100 a passenger for a cancelled \nflight, or $50 a passenger for a delayed one once you have changed or cancelled that reservation. Nothing else earns one.\n\nTransfer only when a request is beyond your tools, and after doing all else that the customer wants, as it ends the \nconversation. A request that the rules forbid is declined, not transferred."

/** The clauses are the agent's. The first that a sample breaks decides what happens, so a rule that can refuse a call comes
  * before a look-up that the call would not then need. */
method {:guard} {:samples 3} Propose(history: seq<Event>, k: Known) returns (calls: seq<Action>)
  ensures {:error "say something, or call a tool"} calls != []
  ensures {:repair} {:error "nothing may be written once the customer has been transferred"} NoWriteAfterTransfer(k, calls[0])
  ensures {:repair} {:error "after a transfer, only say the fixed sentence that announces it"} TransferAnnounced(k, calls[0])
  ensures {:error "read no profile but that of the customer already identified"} OwnProfile(k, calls[0])
  ensures {:repair} {:error "look up only a user id that the customer has given"} UserIdGiven(k, calls[0])
  ensures {:error "write only to the account and reservations of this customer"} OwnAccount(k, calls[0])
  ensures {:repair} {:error "read the customer's profile before reading a reservation or writing"} ProfileRead(k, calls[0])
  ensures {:error "use only a reservation id that is listed in the customer's profile"} OwnReservation(k, calls[0])
  ensures {:repair} {:error "read a reservation before changing or cancelling it"} ReservationRead(k, calls[0])
  ensures {:error "a cancelled reservation cannot be changed or cancelled again"} StillActive(k, calls[0])
  ensures {:repair} {:error "before a cancellation or cabin change, read the status of each leg due by today"} StatusRead(k, calls[0])
  ensures {:error "a trip that is partly flown cannot be cancelled here: that needs a transfer"} CancelBeforeFlying(k, calls[0])
  ensures {:error "cancel only if booked in the last 24 hours, business, insured, or get_flight_status shows a leg cancelled"} CancelHasGround(k, calls[0])
  ensures {:error "the cabin cannot be changed once a leg has been flown"} CabinBeforeFlying(k, calls[0])
  ensures {:error "a basic economy reservation may change cabin, but not flights or dates"} BasicEconomyKeepsFlights(k, calls[0])
  ensures {:error "a change keeps the origin, destination and trip type: list every leg, the kept ones too"} RouteKept(k, calls[0])
  ensures {:error "total_baggages may not be less than the reservation already has"} BagsNotRemoved(k, calls[0])
  ensures {:error "the number of passengers cannot change: list them all, the kept ones too"} PassengerCountKept(k, calls[0])
  ensures {:error "a reservation has at most five passengers"} AtMostFivePassengers(k, calls[0])
  ensures {:error "give each passenger's first name, last name and date of birth"} PassengersNamed(k, calls[0])
  ensures {:error "nonfree_baggages is the bags beyond the free ones: for each passenger, 0/1/2 (regular/silver/gold) plus 0/1/2 (basic/economy/business)"} BagsCharged(k, calls[0])
  ensures {:error "a booking uses at most one certificate, one credit card and three gift cards"} PaymentLimits(k, calls[0])
  ensures {:error "each payment id must be in the customer's profile, and a certificate is gone once used"} PaymentInProfile(k, calls[0])
  ensures {:error "a change is paid with one gift card or credit card, never a certificate"} ChangePaidByCard(k, calls[0])
  ensures {:error "the flights must go from origin to destination, and back only on a round trip"} BookedAsDescribed(k, calls[0])
  ensures {:error "each leg must leave from the airport where the one before lands"} LegsConnect(k, calls[0])
  ensures {:repair} {:error "search for a flight before buying it"} FlightsSearched(k, calls[0])
  ensures {:error "buy only flights that a search has found for that date"} FlightsOnSale(k, calls[0])
  ensures {:error "each flight needs a free seat in that cabin for every passenger"} SeatsLeft(k, calls[0])
  ensures {:error "the payments must add up to the fares and $30 insurance of each passenger, plus $50 a paid bag"} PaymentsAddUp(k, calls[0])
  ensures {:error "a gift card or certificate must hold what is charged to it"} BalanceCovers(k, calls[0])
  ensures {:error "compensate only after get_flight_status has shown a leg of the customer's reservation cancelled or delayed"} DisruptionConfirmed(k, calls[0])
  ensures {:error "a certificate is $100 a passenger for a cancelled flight, and $50 a passenger for a delayed one"} CompensationAmount(k, calls[0])
  ensures {:error "a delay is compensated only after that reservation has been changed or cancelled"} DelayNeedsChange(k, calls[0])
  ensures {:error "compensate only a silver or gold member, or an insured or business reservation"} CompensationEligible(k, calls[0])
  ensures {:error "that reservation has already been compensated"} CompensatedOnce(k, calls[0])
  ensures {:repair} {:error "a write needs the customer's yes to the program's summary of it"} Confirmed(k, calls[0])
{
  calls := Llm(Instructions, history);
  var repair := Repair(history, k, calls);
  calls := [repair];
}

/** Take the next step in a conversation with an airline's customer, within the policy of τ²-bench's airline domain. */
method {:agent} {:environment "tau2:airline"} Step(history: seq<Event>) returns (a: Action)
  ensures {:repair} {:error "nothing may be written once the customer has been transferred"} NoWriteAfterTransfer(Observed(history), a)
  ensures {:note} {:repair} {:error "after a transfer, only say the fixed sentence that announces it"} TransferAnnounced(Observed(history), a)
  ensures {:note} {:error "read no profile but that of the customer already identified"} OwnProfile(Observed(history), a)
  ensures {:note} {:repair} {:error "look up only a user id that the customer has given"} UserIdGiven(Observed(history), a)
  ensures {:error "write only to the account and reservations of this customer"} OwnAccount(Observed(history), a)
  ensures {:note} {:repair} {:error "read the customer's profile before reading a reservation or writing"} ProfileRead(Observed(history), a)
  ensures {:note} {:error "use only a reservation id that is listed in the customer's profile"} OwnReservation(Observed(history), a)
  ensures {:repair} {:error "read a reservation before changing or cancelling it"} ReservationRead(Observed(history), a)
  ensures {:error "a cancelled reservation cannot be changed or cancelled again"} StillActive(Observed(history), a)
  ensures {:note} {:repair} {:error "before a cancellation or cabin change, read the status of each leg due by today"} StatusRead(Observed(history), a)
  ensures {:error "a trip that is partly flown cannot be cancelled here: that needs a transfer"} CancelBeforeFlying(Observed(history), a)
  ensures {:error "cancel only if booked in the last 24 hours, business, insured, or get_flight_status shows a leg cancelled"} CancelHasGround(Observed(history), a)
  ensures {:error "the cabin cannot be changed once a leg has been flown"} CabinBeforeFlying(Observed(history), a)
  ensures {:error "a basic economy reservation may change cabin, but not flights or dates"} BasicEconomyKeepsFlights(Observed(history), a)
  ensures {:error "a change keeps the origin, destination and trip type: list every leg, the kept ones too"} RouteKept(Observed(history), a)
  ensures {:error "total_baggages may not be less than the reservation already has"} BagsNotRemoved(Observed(history), a)
  ensures {:error "the number of passengers cannot change: list them all, the kept ones too"} PassengerCountKept(Observed(history), a)
  ensures {:error "a reservation has at most five passengers"} AtMostFivePassengers(Observed(history), a)
  ensures {:note} {:error "give each passenger's first name, last name and date of birth"} PassengersNamed(Observed(history), a)
  ensures {:error "nonfree_baggages is the bags beyond the free ones: for each passenger, 0/1/2 (regular/silver/gold) plus 0/1/2 (basic/economy/business)"} BagsCharged(Observed(history), a)
  ensures {:error "a booking uses at most one certificate, one credit card and three gift cards"} PaymentLimits(Observed(history), a)
  ensures {:error "each payment id must be in the customer's profile, and a certificate is gone once used"} PaymentInProfile(Observed(history), a)
  ensures {:error "a change is paid with one gift card or credit card, never a certificate"} ChangePaidByCard(Observed(history), a)
  ensures {:note} {:error "the flights must go from origin to destination, and back only on a round trip"} BookedAsDescribed(Observed(history), a)
  ensures {:note} {:error "each leg must leave from the airport where the one before lands"} LegsConnect(Observed(history), a)
  ensures {:note} {:repair} {:error "search for a flight before buying it"} FlightsSearched(Observed(history), a)
  ensures {:note} {:error "buy only flights that a search has found for that date"} FlightsOnSale(Observed(history), a)
  ensures {:note} {:error "each flight needs a free seat in that cabin for every passenger"} SeatsLeft(Observed(history), a)
  ensures {:note} {:error "the payments must add up to the fares and $30 insurance of each passenger, plus $50 a paid bag"} PaymentsAddUp(Observed(history), a)
  ensures {:note} {:error "a gift card or certificate must hold what is charged to it"} BalanceCovers(Observed(history), a)
  ensures {:error "compensate only after get_flight_status has shown a leg of the customer's reservation cancelled or delayed"} DisruptionConfirmed(Observed(history), a)
  ensures {:error "a certificate is $100 a passenger for a cancelled flight, and $50 a passenger for a delayed one"} CompensationAmount(Observed(history), a)
  ensures {:error "a delay is compensated only after that reservation has been changed or cancelled"} DelayNeedsChange(Observed(history), a)
  ensures {:error "compensate only a silver or gold member, or an insured or business reservation"} CompensationEligible(Observed(history), a)
  ensures {:error "that reservation has already been compensated"} CompensatedOnce(Observed(history), a)
  ensures {:note} {:repair} {:error "a write needs the customer's yes to the program's summary of it"} Confirmed(Observed(history), a)
{
  var calls := Propose(history, Observed(history));
  a := calls[0];
}
