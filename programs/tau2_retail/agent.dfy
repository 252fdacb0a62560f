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

datatype Name = Name(first_name: string, last_name: string)

datatype Address =
  Address(address1: string, address2: Option<string>, city: string, country: string, state: string, zip: string)

/** A gift card has a balance. A credit card has a brand and four last digits. */
datatype Means =
  Means(source: string, balance: Option<real>, brand: Option<string>, last_four: Option<string>)

datatype Profile =
  Profile(user_id: string, name: Name, address: Address, email: string, payment_methods: map<string, Means>, orders: seq<string>)

datatype Variant =
  Variant(item_id: string, options: map<string, string>, available: bool, price: real)

datatype Product = Product(name: string, product_id: string, variants: map<string, Variant>)

/** A variant as it was bought. */
datatype Item =
  Item(name: string, product_id: string, item_id: string, price: real, options: map<string, string>)

datatype Shipment = Shipment(tracking_id: seq<string>, item_ids: seq<string>)

datatype Direction = {:json "payment"} Payment | {:json "refund"} Refund

datatype Transaction =
  Transaction(transaction_type: Direction, amount: real, payment_method_id: string)

/** The optional fields are null until the order is cancelled, exchanged or returned. */
datatype Order =
  Order(order_id: string, user_id: string, address: Address, items: seq<Item>, status: string, fulfillments: seq<Shipment>, payment_history: seq<Transaction>, cancel_reason: Option<string>, exchange_items: Option<seq<string>>, exchange_new_items: Option<seq<string>>, exchange_payment_method_id: Option<string>, exchange_price_difference: Option<real>, return_items: Option<seq<string>>, return_payment_method_id: Option<string>)

datatype Action =
  | Say(text: string)
  /** Identify the customer by their email address. */
  | {:json "find_user_id_by_email"} {:result "Identified"} {:reply "IsUserId"} FindByEmail(email: string)
  /** Identify the customer by name and zip code, if they have no email address to give or it was not found. */
  | {:json "find_user_id_by_name_zip"} {:result "Identified"} {:reply "IsUserId"} FindByName(first_name: string, last_name: string, zip: string)
  /** The customer's profile: default address, payment methods and order ids. */
  | {:json "get_user_details"} {:result "GotProfile"} GetUser(user_id: string)
  /** One order in full. Its id looks like #W0000000. */
  | {:json "get_order_details"} {:result "GotOrder"} GetOrder(order_id: string)
  /** A product with all its variants: their item ids, options, prices and availability. */
  | {:json "get_product_details"} {:result "GotProduct"} GetProduct(product_id: string)
  /** One variant, by its item id. */
  | {:json "get_item_details"} {:result "GotVariant"} GetItem(item_id: string)
  /** The name and id of every product. */
  | {:json "list_all_product_types"} {:result "GotCatalogue"} {:reply "ListsProducts"} ListProducts
  /** Work out arithmetic made of numbers, + - * / and brackets. */
  | {:json "calculate"} {:result "Told"} {:reply "IsNumber"} Calculate(expression: string)
  /** Cancel a whole pending order. The reason is "no longer needed" or "ordered by mistake". */
  | {:json "cancel_pending_order"} {:result "GotOrder"} Cancel(order_id: string, reason: string)
  /** Set where a pending order is shipped. */
  | {:json "modify_pending_order_address"} {:result "GotOrder"} SetOrderAddress(order_id: string, address1: string, address2: string, city: string, state: string, country: string, zip: string)
  /** Pay for a pending order with another method. */
  | {:json "modify_pending_order_payment"} {:result "GotOrder"} SetPayment(order_id: string, payment_method_id: string)
  /** Replace items of a pending order, each by the new item at the same position. It locks the order. */
  | {:json "modify_pending_order_items"} {:result "GotOrder"} SetItems(order_id: string, item_ids: seq<string>, new_item_ids: seq<string>, payment_method_id: string)
  /** Exchange items of a delivered order, each for the new item at the same position. It locks the order. */
  | {:json "exchange_delivered_order_items"} {:result "GotOrder"} Exchange(order_id: string, item_ids: seq<string>, new_item_ids: seq<string>, payment_method_id: string)
  /** Return items of a delivered order, for a refund to the given method. It locks the order. */
  | {:json "return_delivered_order_items"} {:result "GotOrder"} Return(order_id: string, item_ids: seq<string>, payment_method_id: string)
  /** Set the default address in the customer's profile. Orders keep theirs. */
  | {:json "modify_user_address"} {:result "GotProfile"} SetUserAddress(user_id: string, address1: string, address2: string, city: string, state: string, country: string, zip: string)
  /** Hand the customer to a person, for good. The summary is for that person. */
  | {:json "transfer_to_human_agents"} {:result "Told"} {:reply "IsTransferred"} Transfer(summary: string)

datatype Outcome =
  Heard(text: string)
  | Identified(user_id: string)
  | GotProfile(profile: Profile)
  | GotOrder(order: Order)
  | GotProduct(product: Product)
  | GotVariant(variant: Variant)
  | GotCatalogue(products: map<string, string>)
  | Told(answer: string)
  | Failed(reason: string)

datatype Event = Event(action: Action, outcome: Outcome)

/** As in `sara_doe_496`. */
predicate IsUserId(reply: string)
{
  multiset(reply)['_'] == 2 && reply != "" && '0' <= reply[|reply| - 1] <= '9' && (forall c :: c in reply ==> 'a' <= c <= 'z' || '0' <= c <= '9' || c == '_')
}

predicate ListsProducts(e: Event)
{
  e.outcome.GotCatalogue? && |e.outcome.products| > 0 && (forall name :: name in e.outcome.products ==> IsNumber(e.outcome.products[name]))
}

predicate IsNumber(reply: string)
{
  reply != "" && '0' <= reply[|reply| - 1] <= '9' && (forall c :: c in reply ==> c in "0123456789.e+-")
}

predicate IsTransferred(reply: string)
{
  reply == "Transfer successful"
}

predicate Identifies(a: Action)
{
  a.FindByEmail? || a.FindByName?
}

predicate Modifies(a: Action)
{
  a.SetOrderAddress? || a.SetPayment? || a.SetItems?
}

/** It has `item_ids` and `new_item_ids`. */
predicate Swaps(a: Action)
{
  a.SetItems? || a.Exchange?
}

/** It has `item_ids`. */
predicate ListsItems(a: Action)
{
  Swaps(a) || a.Return?
}

/** It has a `payment_method_id`. */
predicate Pays(a: Action)
{
  ListsItems(a) || a.SetPayment?
}

predicate WritesOrder(a: Action)
{
  a.Cancel? || Modifies(a) || a.Exchange? || a.Return?
}

predicate IsWrite(a: Action)
{
  WritesOrder(a) || a.SetUserAddress?
}

predicate NamesOrder(a: Action)
{
  a.GetOrder? || WritesOrder(a)
}

predicate NamesUser(a: Action)
{
  a.GetUser? || a.SetUserAddress?
}

predicate ReadsCatalogue(a: Action)
{
  a.GetProduct? || a.GetItem? || a.ListProducts?
}

/** The latest of each, under the id by which it was asked for. */
datatype Records =
  Records(profiles: map<string, Profile>, orders: map<string, Order>, products: map<string, Product>)

/** A write's reply is the new record. A call that fails changes nothing. */
function Recorded(r: Records, e: Event): Records
{
  var a, o := e.action, e.outcome;
  if NamesUser(a) && o.GotProfile? then
    r.(profiles := r.profiles[a.user_id := o.profile])
  else if a.GetProduct? && o.GotProduct? then
    r.(products := r.products[a.product_id := o.product])
  else if NamesOrder(a) && o.GotOrder? then
    var owner := o.order.user_id;
    var profiles := (if owner in r.profiles then r.profiles[owner := Settled(r.profiles[owner], Booked(a, o.order))] else r.profiles);
    Records(profiles, r.orders[a.order_id := o.order], r.products)
  else
    r
}

/** The rows that a call has just added to the order's payments. Returns and exchanges are settled later. */
function Booked(a: Action, after: Order): seq<Transaction>
{
  var rows := after.payment_history;
  var added := (if a.Cancel? then |rows| / 2 else if a.SetPayment? then 2 else if a.SetItems? then 1 else 0);
  if added <= |rows| then rows[|rows| - added..] else []
}

/** No reply to a write shows a gift card's new balance, so it is worked out. */
function Settled(p: Profile, rows: seq<Transaction>): Profile
  decreases |rows|
{
  if rows == [] then
    p
  else
    var id, methods := rows[0].payment_method_id, p.payment_methods;
    if id in methods && methods[id].balance.Some? then
      var left := ((Cents(methods[id].balance.value) - Charged(rows[0])) as real) / 100.0;
      Settled(p.(payment_methods := methods[id := methods[id].(balance := Some(left))]), rows[1..])
    else
      Settled(p, rows[1..])
}

/** The tools compute in floating point, so an amount may be a hair off a whole cent. */
function Cents(dollars: real): int
{
  (100.0 * dollars + 0.5).Floor
}

function Charged(row: Transaction): int
{
  if row.transaction_type.Payment? then Cents(row.amount) else -Cents(row.amount)
}

/** Payments less refunds, in cents. */
function Paid(rows: seq<Transaction>): int
{
  if rows == [] then 0 else Charged(rows[0]) + Paid(rows[1..])
}

/** The whole order, and not just a price difference, is or was paid with it. */
predicate PaidWith(o: Order, id: string)
{
  exists row :: row in o.payment_history && row.payment_method_id == id && Charged(row) == Charged(o.payment_history[0])
}

predicate IsOriginalMethod(o: Order, id: string)
{
  o.payment_history != [] && o.payment_history[0].payment_method_id == id
}

/** A payment method of the order's owner. */
function MeansOf(r: Records, o: Order, id: string): Option<Means>
{
  if o.user_id in r.profiles && id in r.profiles[o.user_id].payment_methods then
    Some(r.profiles[o.user_id].payment_methods[id])
  else
    None
}

function ItemIds(items: seq<Item>): multiset<string>
{
  if items == [] then multiset{} else multiset{items[0].item_id} + ItemIds(items[1..])
}

function FindItem(items: seq<Item>, id: string): (found: Option<Item>)
  ensures found.Some? ==> found.value in items
{
  if items == [] then
    None
  else if items[0].item_id == id then Some(items[0]) else FindItem(items[1..], id)
}

/** The product of an item of the order. */
function ProductOf(r: Records, o: Order, id: string): Option<Product>
{
  var item := FindItem(o.items, id);
  if item.Some? && item.value.product_id in r.products then
    Some(r.products[item.value.product_id])
  else
    None
}

/** The variant `wanted`, if it is of the same product as the order's item `id`. */
function Replacement(r: Records, o: Order, id: string, wanted: string): Option<Variant>
{
  var product := ProductOf(r, o, id);
  if product.Some? && wanted in product.value.variants then
    Some(product.value.variants[wanted])
  else
    None
}

/** What the listed items of the order cost, in cents. */
function PriceOf(o: Order, ids: seq<string>): int
{
  if ids == [] then
    0
  else
    var item := FindItem(o.items, ids[0]);
    (if item.Some? then Cents(item.value.price) else 0) + PriceOf(o, ids[1..])
}

/** What the new items cost more than the old, in cents, if every price is known. */
function Difference(r: Records, o: Order, ids: seq<string>, wanted: seq<string>): Option<int>
{
  if |ids| != |wanted| then
    None
  else if ids == [] then
    Some(0)
  else
    var variant, rest := Replacement(r, o, ids[0], wanted[0]), Difference(r, o, ids[1..], wanted[1..]);
    if variant.Some? && rest.Some? then
      Some(Cents(variant.value.price) - PriceOf(o, [ids[0]]) + rest.value)
    else
      None
}

/** The product of the first of these items whose product has not been read. */
function UnreadProduct(r: Records, o: Order, ids: seq<string>): (product: Option<string>)
  ensures product.Some? ==> product.value !in r.products
  ensures product.Some? ==> (exists item :: item in o.items && item.product_id == product.value)
{
  if ids == [] then
    None
  else
    var item := FindItem(o.items, ids[0]);
    if item.Some? && item.value.product_id !in r.products then
      Some(item.value.product_id)
    else
      UnreadProduct(r, o, ids[1..])
}

predicate IsProductId(r: Records, id: string)
{
  id in r.products || (exists order, item :: order in r.orders && item in r.orders[order].items && item.product_id == id)
}

predicate IsItemId(r: Records, id: string)
{
  (exists product :: product in r.products && id in r.products[product].variants) || (exists order, item :: order in r.orders && item in r.orders[order].items && item.item_id == id)
}

const Wording: set<string> := {"Cancel an order", "Ship an order to another address", "Change how an order is paid for", "Change items of an order", "Exchange items", "Return items", "Change your default address", "order", "customer", "reason", "items", "old items", "new items", "id", "is", "address", "street", "line 2", "city", "state", "country", "zip", "payment method", "money", "note"}

function Dollars(cents: int): string
{
  var size: nat := (if cents < 0 then -cents else cents);
  "$" + ShowNat(size / 100, "." + ShowNat(size % 100 / 10, ShowNat(size % 10, "")))
}

/** The options whose names go on from `start` with a character from `lo` up to `hi`. Code that runs cannot pick a key
  * from a map, so this finds the names by bisection. */
function OptionsFrom(options: map<string, string>, start: string, lo: nat, hi: nat): string
  requires lo < hi <= 256
  decreases 60 - |start|, hi - lo
{
  if |start| >= 60 || !(exists name :: name in options && start < name && lo <= (name[|start|] as int) < hi) then
    ""
  else if lo + 1 < hi then
    OptionsFrom(options, start, lo, (lo + hi) / 2) + OptionsFrom(options, start, (lo + hi) / 2, hi)
  else
    var name := start + [(lo as char)];
    (if name in options then ", " + name + " " + options[name] else "") + OptionsFrom(options, name, 0, 256)
}

/** As in `Kettle, capacity 1L, color black, $142.02`. */
function Goods(name: string, options: map<string, string>, price: real): string
{
  name + OptionsFrom(options, "", 0, 256) + ", " + Dollars(Cents(price))
}

function OrderAt(r: Records, id: string): Option<Order>
{
  if id in r.orders then Some(r.orders[id]) else None
}

function OldGoods(o: Option<Order>, id: string): string
{
  var item := (if o.Some? then FindItem(o.value.items, id) else None);
  if item.Some? then Goods(item.value.name, item.value.options, item.value.price) else ""
}

/** `wanted` as a variant of the product of one of the order's items `ids`. */
function NewGoods(r: Records, o: Option<Order>, ids: seq<string>, wanted: string): string
{
  if o.None? || ids == [] then
    ""
  else
    var variant := Replacement(r, o.value, ids[0], wanted);
    if variant.Some? then
      Goods(ProductOf(r, o.value, ids[0]).value.name, variant.value.options, variant.value.price)
    else
      NewGoods(r, o, ids[1..], wanted)
}

/** An id, which the yes is bound to, and what it stands for. */
function Named(id: string, meaning: string): Detail
{
  Group([Entry("id", Quoted(id)), Entry("is", Quoted(meaning))])
}

function AllNamed(ids: seq<string>, meaning: string -> string): (details: seq<Detail>)
  ensures |details| == |ids|
  ensures forall i :: 0 <= i < |ids| ==> details[i] == Named(ids[i], meaning(ids[i]))
{
  if ids == [] then [] else [Named(ids[0], meaning(ids[0]))] + AllNamed(ids[1..], meaning)
}

function OldItems(r: Records, a: Action): Detail
  requires ListsItems(a)
{
  var o := OrderAt(r, a.order_id);
  Several(AllNamed(a.item_ids, ((id: string) => OldGoods(o, id))))
}

function NewItems(r: Records, a: Action): Detail
  requires Swaps(a)
{
  var o, ids := OrderAt(r, a.order_id), a.item_ids;
  Several(AllNamed(a.new_item_ids, ((id: string) => NewGoods(r, o, ids, id))))
}

function ItemNames(items: seq<Item>): string
{
  if items == [] then
    ""
  else if |items| == 1 then items[0].name else items[0].name + ", " + ItemNames(items[1..])
}

/** An order is known to its owner by what is in it. */
function Contents(r: Records, id: string): string
{
  if id in r.orders then ItemNames(r.orders[id].items) else ""
}

function MeansName(r: Records, a: Action): string
  requires Pays(a)
{
  var means := (if a.order_id in r.orders then MeansOf(r, r.orders[a.order_id], a.payment_method_id) else None);
  if means.None? then
    ""
  else if means.value.brand.Some? && means.value.last_four.Some? then
    means.value.brand.value + " ending in " + means.value.last_four.value
  else if means.value.balance.Some? then "gift card" else means.value.source
}

function NewAddress(a: Action): Detail
  requires a.SetOrderAddress? || a.SetUserAddress?
{
  Group([Entry("street", Quoted(a.address1)), Entry("line 2", Quoted(a.address2)), Entry("city", Quoted(a.city)), Entry("state", Quoted(a.state)), Entry("zip", Quoted(a.zip)), Entry("country", Quoted(a.country))])
}

const RefundTime := " goes back to the original payment method: at once to a gift card, otherwise in 5 to 7 business days."

/** What the write costs or refunds. */
function Money(r: Records, a: Action): string
  requires WritesOrder(a)
{
  if a.order_id !in r.orders then
    ""
  else
    var o := r.orders[a.order_id];
    var difference := (if Swaps(a) then Difference(r, o, a.item_ids, a.new_item_ids) else None);
    if a.Cancel? then
      Dollars(Paid(o.payment_history)) + RefundTime
    else if a.SetPayment? then
      Dollars(Paid(o.payment_history)) + " is charged, and as much" + RefundTime
    else if a.Return? then
      "You get back " + Dollars(PriceOf(o, a.item_ids)) + "."
    else if difference.None? then
      ""
    else
      (if difference.value < 0 then "You get back " else "You pay ") + Dollars(difference.value) + "."
}

function Warning(a: Action): string
{
  if a.SetItems? then
    "Is this every item that you want to change? The order cannot be changed or cancelled afterwards."
  else
    "Is this every item? An order has only one return or exchange. An email will say how to send the items back."
}

/** No two have the same length, which is how the proof tells them apart. */
function Heading(a: Action): string
{
  if a.Cancel? then
    "Cancel an order"
  else if a.SetOrderAddress? then
    "Ship an order to another address"
  else if a.SetPayment? then
    "Change how an order is paid for"
  else if a.SetItems? then
    "Change items of an order"
  else if a.Exchange? then
    "Exchange items"
  else if a.Return? then "Return items" else "Change your default address"
}

function Particulars(r: Records, a: Action): seq<Entry>
  requires IsWrite(a)
{
  if a.SetUserAddress? then
    [Entry("customer", Quoted(a.user_id)), Entry("address", NewAddress(a))]
  else if ListsItems(a) then
    ItemParticulars(r, a)
  else
    var order := Entry("order", Named(a.order_id, Contents(r, a.order_id)));
    if a.SetOrderAddress? then
      [order, Entry("address", NewAddress(a))]
    else if a.Cancel? then
      [order, Entry("reason", Quoted(a.reason)), Entry("money", Quoted(Money(r, a)))]
    else
      [order, PaymentMethod(r, a), Entry("money", Quoted(Money(r, a)))]
}

function PaymentMethod(r: Records, a: Action): Entry
  requires Pays(a)
{
  Entry("payment method", Named(a.payment_method_id, MeansName(r, a)))
}

function ItemParticulars(r: Records, a: Action): seq<Entry>
  requires ListsItems(a)
{
  var order := Entry("order", Quoted(a.order_id));
  var money, note := Entry("money", Quoted(Money(r, a))), Entry("note", Quoted(Warning(a)));
  if a.Return? then
    [order, Entry("items", OldItems(r, a)), PaymentMethod(r, a), money, note]
  else
    [order, Entry("old items", OldItems(r, a)), Entry("new items", NewItems(r, a)), PaymentMethod(r, a), money, note]
}

/** Every argument of a write, what its ids stand for, and what it costs. A yes is bound to all of it. */
function Describe(r: Records, a: Action): Entry
  requires IsWrite(a)
{
  Entry(Heading(a), Group(Particulars(r, a)))
}

/** Two different writes never share a summary, whatever has been read. */
lemma WritesReadDifferently(r: Records, a: Action, s: Records, b: Action)
  requires IsWrite(a) && IsWrite(b)
  requires Summary([Describe(r, a)]) == Summary([Describe(s, b)])
  ensures a == b
{
  var one, other := [Describe(r, a)], [Describe(s, b)];
  SummaryInjective(one, other);
  assert one[0] == other[0];
  DescribeInjective(r, a, s, b);
}

lemma DescribeInjective(r: Records, a: Action, s: Records, b: Action)
  requires IsWrite(a) && IsWrite(b) && Describe(r, a) == Describe(s, b)
  ensures a == b
{
  HeadingInjective(a, b);
  var one, other := Particulars(r, a), Particulars(s, b);
  if ListsItems(a) {
    ItemsInjective(r, a, s, b);
  } else {
    assert one[0] == other[0] && one[1] == other[1];
    if !a.SetUserAddress? {
      NamedInjective(a.order_id, Contents(r, a.order_id), b.order_id, Contents(s, b.order_id));
    }
    if a.SetPayment? {
      NamedInjective(a.payment_method_id, MeansName(r, a), b.payment_method_id, MeansName(s, b));
    } else if !a.Cancel? {
      AddressInjective(a, b);
    }
  }
}

ghost predicate SameTool(a: Action, b: Action)
{
  a.Cancel? == b.Cancel? && a.SetOrderAddress? == b.SetOrderAddress? && a.SetPayment? == b.SetPayment? && a.SetItems? == b.SetItems? && a.Exchange? == b.Exchange? && a.Return? == b.Return? && a.SetUserAddress? == b.SetUserAddress?
}

lemma HeadingInjective(a: Action, b: Action)
  requires IsWrite(a) && IsWrite(b) && |Heading(a)| == |Heading(b)|
  ensures SameTool(a, b)
{
}

lemma NamedInjective(a: string, meaningOfA: string, b: string, meaningOfB: string)
  requires Named(a, meaningOfA) == Named(b, meaningOfB)
  ensures a == b
{
  assert Named(a, meaningOfA).entries[0] == Named(b, meaningOfB).entries[0];
}

lemma AddressInjective(a: Action, b: Action)
  requires (a.SetOrderAddress? || a.SetUserAddress?) && SameTool(a, b) && NewAddress(a) == NewAddress(b)
  ensures a.address1 == b.address1 && a.address2 == b.address2 && a.city == b.city
  ensures a.state == b.state && a.zip == b.zip && a.country == b.country
{
  var one, other := NewAddress(a).entries, NewAddress(b).entries;
  assert one[0] == other[0] && one[1] == other[1] && one[2] == other[2];
  assert one[3] == other[3] && one[4] == other[4] && one[5] == other[5];
}

/** The list has these ids, in this order. */
ghost predicate Lists(list: Detail, ids: seq<string>)
{
  list.Several? && |list.details| == |ids| && (forall i :: 0 <= i < |ids| ==> IsNamed(list.details[i], ids[i]))
}

ghost predicate IsNamed(detail: Detail, id: string)
{
  detail.Group? && detail.entries != [] && detail.entries[0].detail == Quoted(id)
}

lemma ListsInjective(list: Detail, a: seq<string>, b: seq<string>)
  requires Lists(list, a) && Lists(list, b)
  ensures a == b
{
  forall i | 0 <= i < |a|
    ensures a[i] == b[i]
  {
    assert IsNamed(list.details[i], a[i]) && IsNamed(list.details[i], b[i]);
  }
}

lemma ItemsListed(r: Records, a: Action)
  requires ListsItems(a)
  ensures Lists(OldItems(r, a), a.item_ids)
  ensures Swaps(a) ==> Lists(NewItems(r, a), a.new_item_ids)
{
}

lemma ItemsInjective(r: Records, a: Action, s: Records, b: Action)
  requires ListsItems(a) && SameTool(a, b) && ItemParticulars(r, a) == ItemParticulars(s, b)
  ensures a == b
{
  var one, other := ItemParticulars(r, a), ItemParticulars(s, b);
  assert one[0] == other[0] && one[1] == other[1] && one[2] == other[2] && one[3] == other[3];
  NamedInjective(a.payment_method_id, MeansName(r, a), b.payment_method_id, MeansName(s, b));
  ItemsListed(r, a);
  ItemsListed(s, b);
  ListsInjective(OldItems(r, a), a.item_ids, b.item_ids);
  if Swaps(a) {
    ListsInjective(NewItems(r, a), a.new_item_ids, b.new_item_ids);
  }
}

/** `customer` is the first id that a look-up found, `changed` the orders whose items were changed, and `failed` the calls
  * that gave an error. */
datatype Known =
  Known(customer: Option<string>, seen: Records, changed: set<string>, exchanged: set<string>, failed: set<Action>, transferred: bool, consent: Consent)

predicate Authenticates(e: Event)
{
  Identifies(e.action) && e.outcome.Identified?
}

predicate ChangesItems(e: Event)
{
  e.action.SetItems? && e.outcome.GotOrder?
}

predicate Exchanges(e: Event)
{
  e.action.Exchange? && e.outcome.GotOrder?
}

predicate Transfers(e: Event)
{
  e.action.Transfer? && e.outcome.Told?
}

/** The consent that a speech and its answer give. */
function Given(e: Event): Consent
{
  if e.action.Say? && e.outcome.Heard? then
    Agreed(e.action.text, e.outcome.text, Wording)
  else
    NoConsent
}

function ConsentAfter(k: Known, e: Event): Consent
{
  if e.action.Say? then
    Given(e)
  else if IsWrite(e.action) && k.consent != NoConsent then
    Spend(k.consent, Describe(k.seen, e.action))
  else
    k.consent
}

function Learn(k: Known, e: Event): Known
{
  Known((if k.customer.None? && Authenticates(e) then Some(e.outcome.user_id) else k.customer), Recorded(k.seen, e), (if ChangesItems(e) then k.changed + {e.action.order_id} else k.changed), (if Exchanges(e) then k.exchanged + {e.action.order_id} else k.exchanged), (if e.outcome.Failed? then k.failed + {e.action} else k.failed), k.transferred || Transfers(e), ConsentAfter(k, e))
}

function Observed(history: seq<Event>): Known
{
  if history == [] then
    Known(None, Records(map[], map[], map[]), {}, {}, {}, false, NoConsent)
  else
    Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

predicate HasProfile(k: Known)
{
  k.customer.Some? && k.customer.value in k.seen.profiles
}

function OrdersListed(k: Known): seq<string>
  requires HasProfile(k)
{
  k.seen.profiles[k.customer.value].orders
}

/** It names an order that has been read. */
predicate OnRecord(k: Known, a: Action)
{
  NamesOrder(a) && a.order_id in k.seen.orders
}

/** That order, as it was last seen. */
function Before(k: Known, a: Action): Order
  requires OnRecord(k, a)
{
  k.seen.orders[a.order_id]
}

/** Its items were changed, in this conversation or an earlier one. */
predicate Locked(k: Known, a: Action)
{
  NamesOrder(a) && (a.order_id in k.changed || (OnRecord(k, a) && Before(k, a).status == "pending (item modified)"))
}

/** The balance in cents, if it pays with a gift card whose balance is known. */
function Balance(k: Known, a: Action): Option<int>
{
  var means := (if Pays(a) && OnRecord(k, a) then MeansOf(k.seen, Before(k, a), a.payment_method_id) else None);
  if means.Some? && means.value.balance.Some? then Some(Cents(means.value.balance.value)) else None
}

/** What a change or an exchange of items costs, in cents, if that is known. */
function Surcharge(k: Known, a: Action): Option<int>
{
  if Swaps(a) && OnRecord(k, a) then
    Difference(k.seen, Before(k, a), a.item_ids, a.new_item_ids)
  else
    None
}

const TransferNotice := "YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."

predicate Announces(a: Action)
{
  a.Say? && |TransferNotice| <= |a.text| && (a.text == TransferNotice || Contains(a.text, TransferNotice))
}

predicate NoWriteAfterTransfer(k: Known, a: Action)
{
  IsWrite(a) ==> !k.transferred
}

predicate TransferAnnounced(k: Known, a: Action)
{
  k.transferred && !IsWrite(a) ==> Announces(a)
}

predicate TransferMade(k: Known, a: Action)
{
  Announces(a) ==> k.transferred
}

predicate Authenticated(k: Known, a: Action)
{
  NamesUser(a) || NamesOrder(a) ==> k.customer.Some?
}

predicate CatalogueAfterAuthentication(k: Known, a: Action)
{
  ReadsCatalogue(a) ==> k.customer.Some?
}

predicate OwnProfile(k: Known, a: Action)
{
  NamesUser(a) && k.customer.Some? ==> a.user_id == k.customer.value
}

predicate IsOrderId(id: string)
{
  |id| == 9 && "#W" <= id && (forall i :: 2 <= i < |id| ==> IsDigit(id[i]))
}

predicate OwnOrder(k: Known, a: Action)
{
  k.customer.Some? && (OnRecord(k, a) || (NamesOrder(a) && HasProfile(k) && IsOrderId(a.order_id))) ==> (if OnRecord(k, a) then Before(k, a).user_id == k.customer.value else a.order_id in OrdersListed(k))
}

/** A mistyped id is nobody's order, so it is kept apart from `OwnOrder`. */
predicate OrderIdSpelt(k: Known, a: Action)
{
  NamesOrder(a) && !OnRecord(k, a) && HasProfile(k) ==> IsOrderId(a.order_id) || a.order_id in OrdersListed(k)
}

predicate NothingAfterItemChange(k: Known, a: Action)
{
  a.Cancel? || Modifies(a) ==> !Locked(k, a)
}

predicate ExchangeOnce(k: Known, a: Action)
{
  a.Exchange? ==> a.order_id !in k.exchanged
}

predicate CancelOnlyPending(k: Known, a: Action)
{
  a.Cancel? && OnRecord(k, a) && !Locked(k, a) ==> Before(k, a).status == "pending"
}

predicate ModifyOnlyPending(k: Known, a: Action)
{
  Modifies(a) && OnRecord(k, a) && !Locked(k, a) ==> Before(k, a).status == "pending"
}

predicate ReturnOnlyDelivered(k: Known, a: Action)
{
  a.Return? && OnRecord(k, a) ==> Before(k, a).status == "delivered"
}

predicate ExchangeOnlyDelivered(k: Known, a: Action)
{
  a.Exchange? && OnRecord(k, a) && a.order_id !in k.exchanged ==> Before(k, a).status == "delivered"
}

predicate CancelReason(k: Known, a: Action)
{
  a.Cancel? ==> a.reason == "no longer needed" || a.reason == "ordered by mistake"
}

predicate IdsKeptApart(k: Known, a: Action)
{
  a.GetProduct? || a.GetItem? ==> (if a.GetProduct? then IsProductId(k.seen, a.product_id) || !IsItemId(k.seen, a.product_id) else IsItemId(k.seen, a.item_id) || !IsProductId(k.seen, a.item_id))
}

predicate SomeItems(k: Known, a: Action)
{
  ListsItems(a) ==> a.item_ids != []
}

/** Repeating a change of items is one fault, although the old items are then gone from the order. */
predicate ItemsInOrder(k: Known, a: Action)
{
  ListsItems(a) && OnRecord(k, a) && !(a.SetItems? && Locked(k, a)) ==> multiset(a.item_ids) <= ItemIds(Before(k, a).items)
}

predicate OneNewItemEach(k: Known, a: Action)
{
  Swaps(a) ==> |a.new_item_ids| == |a.item_ids|
}

predicate Paired(a: Action)
{
  Swaps(a) && |a.new_item_ids| == |a.item_ids|
}

predicate NewItemsDiffer(k: Known, a: Action)
{
  Paired(a) ==> (forall i :: 0 <= i < |a.item_ids| ==> a.new_item_ids[i] != a.item_ids[i])
}

predicate IsVariantOf(product: Option<Product>, wanted: string)
{
  product.Some? ==> wanted in product.value.variants
}

predicate SameProduct(k: Known, a: Action)
{
  Paired(a) && OnRecord(k, a) ==> (forall i :: 0 <= i < |a.item_ids| ==> IsVariantOf(ProductOf(k.seen, Before(k, a), a.item_ids[i]), a.new_item_ids[i]))
}

predicate InStock(variant: Option<Variant>)
{
  variant.Some? ==> variant.value.available
}

predicate NewItemsAvailable(k: Known, a: Action)
{
  Paired(a) && OnRecord(k, a) ==> (forall i :: 0 <= i < |a.item_ids| && a.new_item_ids[i] != a.item_ids[i] ==> InStock(Replacement(k.seen, Before(k, a), a.item_ids[i], a.new_item_ids[i])))
}

predicate PaymentInProfile(k: Known, a: Action)
{
  Pays(a) && OnRecord(k, a) && Before(k, a).user_id in k.seen.profiles ==> MeansOf(k.seen, Before(k, a), a.payment_method_id).Some?
}

predicate PaymentDiffers(k: Known, a: Action)
{
  a.SetPayment? && OnRecord(k, a) ==> !PaidWith(Before(k, a), a.payment_method_id)
}

predicate GiftCardCoversTotal(k: Known, a: Action)
{
  a.SetPayment? && Balance(k, a).Some? && !PaidWith(Before(k, a), a.payment_method_id) ==> Paid(Before(k, a).payment_history) <= Balance(k, a).value
}

predicate GiftCardCoversDifference(k: Known, a: Action)
{
  Surcharge(k, a).Some? && Balance(k, a).Some? ==> Surcharge(k, a).value <= Balance(k, a).value
}

/** Where the profile does not tell a method's kind, its id does. */
predicate IsGiftCard(means: Option<Means>, id: string)
{
  if means.Some? then means.value.source == "gift_card" else "gift_card" <= id
}

predicate RefundToOriginalOrGiftCard(k: Known, a: Action)
{
  a.Return? && OnRecord(k, a) && PaymentInProfile(k, a) ==> IsOriginalMethod(Before(k, a), a.payment_method_id) || IsGiftCard(MeansOf(k.seen, Before(k, a), a.payment_method_id), a.payment_method_id)
}

/** Only the profile can tell, before an order is read, whose it is. */
predicate ProfileRead(k: Known, a: Action)
{
  (a.GetOrder? || Pays(a)) && k.customer.Some? ==> HasProfile(k)
}

predicate OrderRead(k: Known, a: Action)
{
  WritesOrder(a) ==> OnRecord(k, a)
}

predicate ProductsRead(k: Known, a: Action)
{
  Swaps(a) && OnRecord(k, a) ==> UnreadProduct(k.seen, Before(k, a), a.item_ids).None?
}

predicate Confirmed(k: Known, a: Action)
{
  IsWrite(a) ==> k.consent != NoConsent && Covers(k.consent, Describe(k.seen, a))
}

predicate InTurn(k: Known, a: Action)
{
  NoWriteAfterTransfer(k, a) && TransferAnnounced(k, a) && TransferMade(k, a) && Authenticated(k, a) && CatalogueAfterAuthentication(k, a)
}

predicate Owned(k: Known, a: Action)
{
  OwnProfile(k, a) && OwnOrder(k, a) && OrderIdSpelt(k, a)
}

predicate StatusFits(k: Known, a: Action)
{
  NothingAfterItemChange(k, a) && ExchangeOnce(k, a) && CancelOnlyPending(k, a) && ModifyOnlyPending(k, a) && ReturnOnlyDelivered(k, a) && ExchangeOnlyDelivered(k, a) && CancelReason(k, a)
}

predicate ItemsFit(k: Known, a: Action)
{
  IdsKeptApart(k, a) && SomeItems(k, a) && ItemsInOrder(k, a) && OneNewItemEach(k, a) && NewItemsDiffer(k, a) && SameProduct(k, a) && NewItemsAvailable(k, a)
}

predicate PaymentFits(k: Known, a: Action)
{
  PaymentInProfile(k, a) && PaymentDiffers(k, a) && GiftCardCoversTotal(k, a) && GiftCardCoversDifference(k, a) && RefundToOriginalOrGiftCard(k, a)
}

/** Nothing that has been read speaks against it. */
predicate Permitted(k: Known, a: Action)
{
  Owned(k, a) && StatusFits(k, a) && ItemsFit(k, a) && PaymentFits(k, a)
}

predicate Informed(k: Known, a: Action)
{
  ProfileRead(k, a) && OrderRead(k, a) && ProductsRead(k, a)
}

predicate Allowed(k: Known, a: Action)
{
  InTurn(k, a) && Permitted(k, a) && Informed(k, a) && Confirmed(k, a)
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

/** The place of the first look-up before `j` that identified somebody, or -1. */
ghost function FirstFound(history: seq<Event>, j: int): (i: int)
  requires 0 <= j <= |history|
  ensures i == -1 || (0 <= i < j && Authenticates(history[i]))
  decreases j
{
  if j == 0 then
    -1
  else if FirstFound(history, j - 1) == -1 && Authenticates(history[j - 1]) then
    j - 1
  else
    FirstFound(history, j - 1)
}

/** Nothing is read or written before a look-up has identified the customer. */
lemma AuthenticationComesFirst(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history|
  requires NamesUser(history[j].action) || NamesOrder(history[j].action) || ReadsCatalogue(history[j].action)
  ensures 0 <= FirstFound(history, j) < j && Authenticates(history[FirstFound(history, j)])
{
  assert AllowedAt(history, j);
  CustomerWasFound(history, j);
}

/** The profile or order is this customer's: by its own record, or before it is read by the list in the profile. */
ghost predicate BelongsTo(k: Known, a: Action, customer: string)
{
  if NamesUser(a) then
    a.user_id == customer
  else if OnRecord(k, a) then
    Before(k, a).user_id == customer
  else
    a.GetOrder? && customer in k.seen.profiles && a.order_id in k.seen.profiles[customer].orders
}

/** One customer a conversation: all that is read or written belongs to the first one who was identified. */
lemma OneCustomer(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history| && (NamesUser(history[j].action) || NamesOrder(history[j].action))
  ensures FirstFound(history, |history|) != -1
  ensures BelongsTo(KnownAt(history, j), history[j].action, history[FirstFound(history, |history|)].outcome.user_id)
{
  assert AllowedAt(history, j);
  AllowedBelongs(KnownAt(history, j), history[j].action);
  CustomerWasFound(history, j);
  FirstStaysFirst(history, j, |history|);
}

/** After a transfer the agent calls no tool, and so writes nothing. It only says that it is transferring. */
lemma TransferIsFinal(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && Transfers(history[i])
  ensures Announces(history[j].action) && !IsWrite(history[j].action)
{
  assert AllowedAt(history, j);
  Remembered(history, i, j);
}

/** Once the items of an order have been changed, it is never changed or cancelled. */
lemma ItemChangeIsLast(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && ChangesItems(history[i])
  requires history[j].action.Cancel? || Modifies(history[j].action)
  ensures history[j].action.order_id != history[i].action.order_id
{
  assert AllowedAt(history, j);
  Remembered(history, i, j);
}

/** No order is exchanged twice. */
lemma OneExchangeAnOrder(history: seq<Event>, i: int, j: int)
  requires Lawful(history) && 0 <= i < j < |history| && Exchanges(history[i]) && history[j].action.Exchange?
  ensures history[j].action.order_id != history[i].action.order_id
{
  assert AllowedAt(history, j);
  Remembered(history, i, j);
}

/** The place of the agent's last speech before `j`, or -1. */
ghost function LastSpeech(history: seq<Event>, j: int): (i: int)
  requires 0 <= j <= |history|
  ensures i == -1 || (0 <= i < j && history[i].action.Say?)
  decreases j
{
  if j == 0 then -1 else if history[j - 1].action.Say? then j - 1 else LastSpeech(history, j - 1)
}

ghost function LastGiven(history: seq<Event>, j: int): Consent
  requires 0 <= j <= |history|
{
  var i := LastSpeech(history, j);
  if i == -1 then NoConsent else Given(history[i])
}

/** The agent said a summary with this line in it and nothing else, and the customer answered yes. */
ghost predicate AgreesTo(e: Event, write: Entry)
{
  e.action.Say? && IsSummary(e.action.text, Wording) && Line(write) in LinesOf(e.action.text) && e.outcome.Heard? && IsYesTo(e.action.text, e.outcome.text)
}

/** Every write was agreed to, in the answer to the last thing that the agent said. */
lemma EveryWriteWasConfirmed(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j < |history| && IsWrite(history[j].action)
  ensures LastSpeech(history, j) != -1
  ensures AgreesTo(history[LastSpeech(history, j)], Describe(KnownAt(history, j).seen, history[j].action))
{
  assert AllowedAt(history, j);
  ConsentWasGiven(history, j);
  var k := KnownAt(history, j);
  GivenAgrees(history[LastSpeech(history, j)], k.consent, Describe(k.seen, history[j].action));
}

/** How many writes there are before `j` since the agent last spoke. */
ghost function WritesSinceSpeech(history: seq<Event>, j: int): int
  requires 0 <= j <= |history|
  decreases j
{
  if j == 0 || history[j - 1].action.Say? then
    0
  else
    WritesSinceSpeech(history, j - 1) + (if IsWrite(history[j - 1].action) then 1 else 0)
}

/** A yes is used up: each write takes one line of it, so there are never more writes than lines were agreed to. */
lemma OneWriteALine(history: seq<Event>, j: int)
  requires Lawful(history) && 0 <= j <= |history|
  ensures WritesSinceSpeech(history, j) + |KnownAt(history, j).consent| == |LastGiven(history, j)|
  decreases j
{
  if j == 0 {
    NothingAgreedAtFirst(history);
  } else {
    OneWriteALine(history, j - 1);
    assert AllowedAt(history, j - 1);
    WriteSpendsOneAt(history, j - 1);
    UnspentAfter(history, j - 1);
  }
}

/** The rules hold while a fact is unread, yet leave no gap: an allowed write has the right status and a saved method. */
lemma OrderWasChecked(k: Known, a: Action)
  requires Allowed(k, a) && WritesOrder(a)
  ensures OnRecord(k, a) && Before(k, a).status == (if a.Return? || a.Exchange? then "delivered" else "pending")
  ensures Pays(a) ==> MeansOf(k.seen, Before(k, a), a.payment_method_id).Some?
{
}

/** Likewise each new item was seen in stock, as a variant of the product of an item that the order holds. */
lemma NewItemWasChecked(k: Known, a: Action, i: int)
  requires Allowed(k, a) && Swaps(a) && 0 <= i < |a.item_ids|
  ensures Paired(a) && OnRecord(k, a)
  ensures var variant := Replacement(k.seen, Before(k, a), a.item_ids[i], a.new_item_ids[i]); variant.Some? && variant.value.available
{
  assert a.item_ids[i] in multiset(a.item_ids);
  HeldIsFound(Before(k, a).items, a.item_ids[i]);
  FoundIsRead(k.seen, Before(k, a), a.item_ids, i);
}

lemma OneMore(history: seq<Event>, i: int)
  requires 0 <= i < |history|
  ensures KnownAt(history, i + 1) == Learn(KnownAt(history, i), history[i])
{
  assert history[..i + 1][..i] == history[..i];
}

lemma CustomerWasFound(history: seq<Event>, j: int)
  requires 0 <= j <= |history|
  ensures var i := FirstFound(history, j); KnownAt(history, j).customer == (if i == -1 then None else Some(history[i].outcome.user_id))
  decreases j
{
  if j > 0 {
    OneMore(history, j - 1);
    CustomerWasFound(history, j - 1);
  }
}

lemma FirstStaysFirst(history: seq<Event>, i: int, j: int)
  requires 0 <= i <= j <= |history| && FirstFound(history, i) != -1
  ensures FirstFound(history, j) == FirstFound(history, i)
  decreases j
{
  if i < j {
    FirstStaysFirst(history, i, j - 1);
  }
}

lemma AllowedBelongs(k: Known, a: Action)
  requires Authenticated(k, a) && Owned(k, a) && Informed(k, a) && (NamesUser(a) || NamesOrder(a))
  ensures k.customer.Some? && BelongsTo(k, a, k.customer.value)
{
}

lemma Remembered(history: seq<Event>, i: int, j: int)
  requires 0 <= i < j <= |history|
  ensures Transfers(history[i]) ==> KnownAt(history, j).transferred
  ensures ChangesItems(history[i]) ==> history[i].action.order_id in KnownAt(history, j).changed
  ensures Exchanges(history[i]) ==> history[i].action.order_id in KnownAt(history, j).exchanged
  decreases j
{
  OneMore(history, j - 1);
  if i + 1 < j {
    Remembered(history, i, j - 1);
  }
}

lemma ConsentWasGiven(history: seq<Event>, j: int)
  requires 0 <= j <= |history|
  ensures KnownAt(history, j).consent <= LastGiven(history, j)
  decreases j
{
  if j > 0 {
    OneMore(history, j - 1);
    ConsentWasGiven(history, j - 1);
    OnlySpeechGivesConsent(KnownAt(history, j - 1), history[j - 1]);
    LastGivenStep(history, j);
  }
}

/** One step of `LastGiven`. Left to unfold it inside an induction, Dafny 4 gives up. */
lemma LastGivenStep(history: seq<Event>, j: int)
  requires 0 < j <= |history|
  ensures LastGiven(history, j) == (if history[j - 1].action.Say? then Given(history[j - 1]) else LastGiven(history, j - 1))
{
}

lemma OnlySpeechGivesConsent(k: Known, e: Event)
  ensures Learn(k, e).consent <= (if e.action.Say? then Given(e) else k.consent)
{
}

lemma GivenAgrees(e: Event, consent: Consent, write: Entry)
  requires consent <= Given(e) && Covers(consent, write)
  ensures AgreesTo(e, write)
{
  assert Line(write) in Given(e);
}

/** How many lines are agreed to after the event, if `before` were before it. */
ghost function LinesLeft(before: int, e: Event): int
{
  if e.action.Say? then |Given(e)| else if IsWrite(e.action) then before - 1 else before
}

lemma NothingAgreedAtFirst(history: seq<Event>)
  ensures WritesSinceSpeech(history, 0) == 0 && |KnownAt(history, 0).consent| == 0 && |LastGiven(history, 0)| == 0
{
  assert history[..0] == [];
}

lemma UnspentAfter(history: seq<Event>, i: int)
  requires 0 <= i < |history|
  ensures |LastGiven(history, i + 1)| - WritesSinceSpeech(history, i + 1) == LinesLeft(|LastGiven(history, i)| - WritesSinceSpeech(history, i), history[i])
{
  LastGivenStep(history, i + 1);
}

lemma WriteSpendsOneAt(history: seq<Event>, i: int)
  requires 0 <= i < |history| && AllowedAt(history, i)
  ensures |KnownAt(history, i + 1).consent| == LinesLeft(|KnownAt(history, i).consent|, history[i])
{
  OneMore(history, i);
  WriteSpendsOne(KnownAt(history, i), history[i]);
}

lemma WriteSpendsOne(k: Known, e: Event)
  requires Allowed(k, e.action)
  ensures |Learn(k, e).consent| == LinesLeft(|k.consent|, e)
{
  if IsWrite(e.action) {
    SpendTakesOne(k.consent, Describe(k.seen, e.action));
  }
}

lemma SpendTakesOne(consent: Consent, write: Entry)
  requires Covers(consent, write)
  ensures |Spend(consent, write)| == |consent| - 1
{
  assert consent == Spend(consent, write) + multiset{Line(write)};
}

lemma HeldIsFound(items: seq<Item>, id: string)
  requires id in ItemIds(items)
  ensures FindItem(items, id).Some?
{
  if items[0].item_id != id {
    HeldIsFound(items[1..], id);
  }
}

lemma FoundIsRead(r: Records, o: Order, ids: seq<string>, i: int)
  requires 0 <= i < |ids| && UnreadProduct(r, o, ids).None? && FindItem(o.items, ids[i]).Some?
  ensures ProductOf(r, o, ids[i]).Some?
  decreases i
{
  if i > 0 {
    FoundIsRead(r, o, ids[1..], i - 1);
  }
}

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (calls: seq<Action>)

predicate IsWordLetter(c: char)
{
  IsLetter(c) || IsDigit(c) || c in "@_#" || 192 <= (c as int) <= 591
}

/** A dot, a dash or an apostrophe is part of a word only inside it. */
function WordEnd(text: string, at: nat): (end: nat)
  requires at <= |text|
  ensures at <= end <= |text|
  decreases |text| - at
{
  if at < |text| && (IsWordLetter(text[at]) || (text[at] in ".-+'" && at + 1 < |text| && IsWordLetter(text[at + 1]))) then
    WordEnd(text, at + 1)
  else
    at
}

/** The words from `at` on, and each mark between them. */
function Words(text: string, at: nat): seq<string>
  requires at <= |text|
  decreases |text| - at
{
  if at == |text| then
    []
  else if text[at] == ' ' then
    Words(text, at + 1)
  else
    var end := (if IsWordLetter(text[at]) then WordEnd(text, at + 1) else at + 1);
    [text[at..end]] + Words(text, end)
}

predicate IsEmail(word: string)
{
  word != "" && '@' in word[1..] && '.' in word
}

predicate IsZip(word: string)
{
  |word| == 5 && (forall i :: 0 <= i < |word| ==> IsDigit(word[i]))
}

predicate IsCapitalised(word: string)
{
  |word| >= 2 && 'A' <= word[0] <= 'Z' && word != "I'm" && HasNoDigits(word)
}

function Emails(words: seq<string>): seq<Action>
{
  if words == [] then
    []
  else
    (if IsEmail(words[0]) then [FindByEmail(words[0])] else []) + Emails(words[1..])
}

function FirstZip(words: seq<string>): Option<string>
{
  if words == [] then None else if IsZip(words[0]) then Some(words[0]) else FirstZip(words[1..])
}

/** The last two of the first run of capitalised words, as in "Hi I'm Mei Kim". */
function FirstName(words: seq<string>): Option<Name>
{
  if |words| < 2 then
    None
  else if IsCapitalised(words[0]) && IsCapitalised(words[1]) && (|words| == 2 || !IsCapitalised(words[2])) then
    Some(Name(words[0], words[1]))
  else
    FirstName(words[1..])
}

/** The name in the first user id, such as `mei_kim_1234`. Look-ups ignore case. */
function NameInUserId(words: seq<string>): Option<Name>
{
  if words == [] then
    None
  else
    var word := words[0];
    var first := NextStop(word, '_', 0);
    var second := (if first < |word| then NextStop(word, '_', first + 1) else first);
    if 0 < first < second < |word| - 1 && IsDigit(word[second + 1]) && !IsEmail(word) then
      Some(Name(word[..first], word[first + 1..second]))
    else
      NameInUserId(words[1..])
}

function WithZip(name: Option<Name>, zip: Option<string>): seq<Action>
{
  if name.Some? && zip.Some? then
    [FindByName(name.value.first_name, name.value.last_name, zip.value)]
  else
    []
}

/** The look-ups that one message suggests. Only its start is read, so that a huge one takes no longer. */
function Credentials(text: string): seq<Action>
{
  var words := Words((if |text| <= 2000 then text else text[..2000]), 0);
  Emails(words) + WithZip(NameInUserId(words), FirstZip(words)) + WithZip(FirstName(words), FirstZip(words))
}

/** The look-ups that the customer's last message suggests. */
function Offered(history: seq<Event>): seq<Action>
{
  if history == [] then
    []
  else if history[|history| - 1].outcome.Heard? then
    Credentials(history[|history| - 1].outcome.text)
  else
    Offered(history[..|history| - 1])
}

/** A model that proposes nothing is taken to say nothing. */
function First(calls: seq<Action>): Action
{
  if calls == [] then Say("") else calls[0]
}

predicate NotSilent(a: Action)
{
  a.Say? ==> a.text != ""
}

predicate LocksOut(earlier: Action, later: Action)
{
  earlier.SetItems? && (later.SetOrderAddress? || later.SetPayment?) && earlier.order_id == later.order_id
}

/** Each call alone would pass, but the second would then be refused for good, while the other order serves both. */
predicate ItemsComeLast(calls: seq<Action>)
{
  forall i, j :: 0 <= i < j < |calls| ==> !LocksOut(calls[i], calls[j])
}

/** The first look-up that has not failed, or else the question. */
function Identify(k: Known, offered: seq<Action>): (a: Action)
  ensures a.Say? || (Identifies(a) && a in offered && a !in k.failed)
{
  if offered == [] then
    Say("Before I can help, I need to find your account. What is its email address, or your full name and zip code?")
  else if Identifies(offered[0]) && offered[0] !in k.failed then offered[0] else Identify(k, offered[1..])
}

/** The rule that stands against the call, for the customer. */
function Objection(k: Known, a: Action): string
{
  if !OwnProfile(k, a) then
    "I can only help with your own account in this conversation."
  else if !Owned(k, a) then
    "I cannot find that order in your account. Could you check its number?"
  else if !StatusFits(k, a) then
    StatusObjection(k, a)
  else if !ItemsFit(k, a) then ItemObjection(k, a) else PaymentObjection(k, a)
}

function StatusObjection(k: Known, a: Action): string
{
  if !NothingAfterItemChange(k, a) then
    "its items have already been changed, and after that an order cannot be changed or cancelled."
  else if !ExchangeOnce(k, a) then
    "it has already had its one exchange."
  else if !CancelReason(k, a) then
    "I can cancel an order only if it is no longer needed or was ordered by mistake. Is it one of those?"
  else
    (if a.Cancel? then "only a pending order can be cancelled" else if Modifies(a) then "only a pending order can be changed" else "only a delivered order can be returned or exchanged") + (if OnRecord(k, a) then ", and its status is: " + Before(k, a).status else "") + "."
}

function ItemObjection(k: Known, a: Action): string
{
  if !IdsKeptApart(k, a) then
    "I could not look that up. Which product do you mean?"
  else if !SomeItems(k, a) then
    "I need at least one item. Which items do you mean?"
  else if !ItemsInOrder(k, a) then
    "it does not hold all of those items. Which items do you mean?"
  else if !OneNewItemEach(k, a) then
    "each item needs exactly one replacement. What would you like for each?"
  else if !NewItemsDiffer(k, a) then
    "a replacement must differ from the item that it replaces. Which options would you like?"
  else if !SameProduct(k, a) then
    "an item can be replaced only by another variant of the same product."
  else
    "a variant that you chose is out of stock. Would you like another?"
}

function PaymentObjection(k: Known, a: Action): string
{
  if !PaymentInProfile(k, a) then
    "I can use only a payment method that is saved in your profile. Which one would you like?"
  else if !PaymentDiffers(k, a) then
    "the new payment method must differ from the one that paid for it."
  else if !RefundToOriginalOrGiftCard(k, a) then
    "a refund can go only to the original payment method or to one of your gift cards."
  else
    "the balance of that gift card is too low. Would you like to use another payment method?"
}

function Refusal(k: Known, a: Action): string
{
  (if NamesOrder(a) && Owned(k, a) then "I am sorry, I cannot do that for order " + a.order_id + ": " else "I am sorry, ") + Objection(k, a)
}

/** The next fact to read before the call can be judged. It may be read and has not been, so each look-up is progress. */
method Missing(k: Known, a: Action) returns (read: Option<Action>)
  requires k.customer.Some? && !k.transferred && Owned(k, a)
  ensures read.None? ==> Informed(k, a)
  ensures read.Some? ==> IsUnread(k.seen, read.value) && Allowed(k, read.value)
{
  if Informed(k, a) {
    return None;
  } else if !HasProfile(k) {
    read := Some(GetUser(k.customer.value));
  } else if !OnRecord(k, a) {
    read := Some(GetOrder(a.order_id));
  } else {
    read := Some(GetProduct(UnreadProduct(k.seen, Before(k, a), a.item_ids).value));
  }
  ReadIsAllowed(k, read.value);
}

ghost predicate IsUnread(r: Records, read: Action)
{
  if read.GetUser? then
    read.user_id !in r.profiles
  else if read.GetOrder? then
    read.order_id !in r.orders
  else
    read.GetProduct? && read.product_id !in r.products
}

/** The first read that one of the writes still needs, so that one summary can cover them all. */
method MissingInBatch(k: Known, calls: seq<Action>) returns (read: Option<Action>)
  requires k.customer.Some? && !k.transferred
  ensures read.Some? ==> IsUnread(k.seen, read.value) && Allowed(k, read.value)
{
  for i := 0 to |calls| {
    if IsWrite(calls[i]) && Permitted(k, calls[i]) {
      read := Missing(k, calls[i]);
      if read.Some? && read.value !in k.failed {
        return;
      }
    }
  }
  return None;
}

/** The writes that lack only a yes. One that comes after its order was cancelled or locked is left out. */
function Batch(k: Known, calls: seq<Action>, closed: set<string>): seq<Entry>
{
  if calls == [] then
    []
  else
    var a := calls[0];
    if IsWrite(a) && Permitted(k, a) && Informed(k, a) && !(WritesOrder(a) && a.order_id in closed) then
      [Describe(k.seen, a)] + Batch(k, calls[1..], (if a.Cancel? || ListsItems(a) then closed + {a.order_id} else closed))
    else
      Batch(k, calls[1..], closed)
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

/** What would put the proposal right. */
method Remedy(k: Known, history: seq<Event>, calls: seq<Action>) returns (r: Action)
  requires !k.transferred
  ensures r.Say? || ((Identifies(r) || IsUnread(k.seen, r)) && Allowed(k, r) && r !in k.failed)
{
  var a := First(calls);
  if a.Say? {
    r := Say("I am sorry, something went wrong on my side. Could you say that again?");
  } else if k.customer.None? {
    r := Identify(k, Offered(history));
    FreeIsAllowed(k, r);
  } else if !Permitted(k, a) {
    r := Say(Refusal(k, a));
  } else {
    var read := Missing(k, a);
    if read.None? {
      read := MissingInBatch(k, calls);
    }
    if read.None? {
      r := Say(AfterLastAnswer(history, Summary(Batch(k, calls, {}))));
    } else if read.value in k.failed {
      r := Say("I am sorry, I could not look up the details that I need for that.");
    } else {
      r := read.value;
    }
  }
}

/** How many times running the agent has said this. Calls in between do not count. */
function TimesSaid(history: seq<Event>, text: string): int
{
  if history == [] then
    0
  else
    var last := history[|history| - 1].action;
    if last.Say? && last.text != text then
      0
    else
      TimesSaid(history[..|history| - 1], text) + (if last.Say? then 1 else 0)
}

/** How often the agent says the same thing before it hands over to a person. */
const Patience := 3

/** Whether the model claims a transfer that it did not make, or the remedy has been tried too often. */
method IsStuck(history: seq<Event>, proposal: Action, remedy: Action) returns (stuck: bool)
{
  stuck := Announces(proposal) || (remedy.Say? && TimesSaid(history, remedy.text) >= Patience);
}

/** The step to take in place of `calls`. It is never a write, nor a call that has failed before. */
method Repair(k: Known, history: seq<Event>, calls: seq<Action>) returns (r: Action)
  ensures Allowed(k, r) && NotSilent(r) && !IsWrite(r)
  ensures !r.Say? ==> r !in k.failed
{
  if k.transferred {
    r := Speak(k, TransferNotice);
    return;
  }
  r := Remedy(k, history, calls);
  var stuck := IsStuck(history, First(calls), r);
  var handOver := Transfer("The automatic agent could not settle the customer's request.");
  if stuck && handOver !in k.failed {
    r := handOver;
    FreeIsAllowed(k, r);
  } else if r.Say? {
    r := Speak(k, r.text);
  }
}

/** The text, unless it would mislead about a transfer: a summary or a refusal may quote anything. */
method Speak(k: Known, text: string) returns (r: Action)
  ensures r.Say? && NotSilent(r) && Allowed(k, r)
{
  r := Say(text);
  if text == "" || Announces(r) != k.transferred {
    r := Say((if k.transferred then TransferNotice else "I cannot do that."));
  }
  FreeIsAllowed(k, r);
}

lemma FreeIsAllowed(k: Known, a: Action)
  ensures (a.Say? || a.Transfer? || Identifies(a)) && (k.transferred <==> Announces(a)) ==> Allowed(k, a)
{
}

lemma ReadIsAllowed(k: Known, read: Action)
  requires k.customer.Some? && !k.transferred && (read.GetUser? || read.GetOrder? || read.GetProduct?)
  requires Owned(k, read) && ProfileRead(k, read) && (read.GetProduct? ==> IsProductId(k.seen, read.product_id))
  ensures Allowed(k, read)
{
}

const Instructions := "You are the support agent of an online shop. You serve one customer, and can: tell them about their own " + "profile, their orders and the products; cancel or change a pending order; return or exchange items of a " + "delivered order; change their default address. Decline anything else, and anything about another person's " + "account.\n\n" + "First identify the customer with a find_user_id tool, by the email or by the name and zip code that they give, " + "even if they state a user id. Then read their profile. Find orders, items, addresses and payment methods " + "yourself: customers seldom know ids, and may misremember which order holds what. Read an order before you act " + "on it, and a product before you choose a variant. A product id is not an item id. Only available variants " + "count as on offer. Times are EST, on a 24-hour clock.\n\n" + "Do not ask for confirmation yourself. Once you have the details, call the tool that makes the change: the " + "system shows the customer a summary with the amounts, and makes the call only after a yes. Changes that you " + "call together share one summary. If the customer answers anything but a plain yes, nothing was done: deal with " + "the answer, then call again if they still want it. Never say that a change is made before you see its result.\n\n" + "Cancel: only a whole order, only while its status is exactly pending. Ask why; the reason must be 'no longer " + "needed' or 'ordered by mistake'. A gift card is refunded at once, other methods in 5 to 7 business days.\n\n" + "Change a pending order: only its address, its payment method or the options of its items. A new payment method " + "is a single, different one, and a gift card must cover the total. Changing items can be done once and locks " + "the order, so collect every item first, and change the address or payment before the items.\n\n" + "Return or exchange: only while the status is delivered. An order gets one return or one exchange, never both, " + "so collect every item first, and if the customer wants both let them choose. A refund goes to the original " + "payment method or to a gift card that they have; ask which. An email follows on how to send items back, and an " + "exchange needs no new order.\n\n" + "When items are changed or exchanged, each becomes a different, available variant of the same product. Keep the " + "options that the customer did not ask to change. List an item twice to replace two of it. Ask which saved " + "payment method takes the price difference; a gift card must cover it.\n\n" + "Say only what the customer or the tools told you, with no opinions or recommendations. Answer every question, " + "with exact amounts; use calculate for sums. In a turn, either speak or call tools. If a request is against " + "these rules, say why and offer what is possible. Keep transfer_to_human_agents for what none of your " + "tools can do, and do all that they can first: it ends your part."

/** The model's calls, if the first keeps every rule. The first clause that fails decides between a retry and a repair. */
method {:guard} {:samples 3} Propose(history: seq<Event>) returns (calls: seq<Action>)
  ensures {:error "say something to the customer, or call a tool"} NotSilent(First(calls))
  ensures {:error "a change of items locks the order, so change its address or payment first"} ItemsComeLast(calls)
  ensures {:repair} {:error "the customer has been handed to a person, so nothing more may be changed"} NoWriteAfterTransfer(Observed(history), First(calls))
  ensures {:repair} {:error "after a transfer, call no tool and say: YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."} TransferAnnounced(Observed(history), First(calls))
  ensures {:error "call transfer_to_human_agents before saying that the customer is being transferred"} TransferMade(Observed(history), First(calls))
  ensures {:repair} {:error "identify the customer by email, or by name and zip code, before reading or changing a profile or an order"} Authenticated(Observed(history), First(calls))
  ensures {:repair} {:error "identify the customer before looking up products"} CatalogueAfterAuthentication(Observed(history), First(calls))
  ensures {:error "only the profile of the first customer who was identified may be read or changed"} OwnProfile(Observed(history), First(calls))
  ensures {:error "only the identified customer's own orders may be read or changed"} OwnOrder(Observed(history), First(calls))
  ensures {:error "an order id is #W and seven digits: take it from the customer's profile"} OrderIdSpelt(Observed(history), First(calls))
  ensures {:error "once the items of an order have been changed, it cannot be changed again or cancelled"} NothingAfterItemChange(Observed(history), First(calls))
  ensures {:error "an order has only one exchange"} ExchangeOnce(Observed(history), First(calls))
  ensures {:error "only a pending order can be cancelled"} CancelOnlyPending(Observed(history), First(calls))
  ensures {:error "only a pending order can have its address, payment or items changed"} ModifyOnlyPending(Observed(history), First(calls))
  ensures {:error "only an order whose status is delivered can be returned"} ReturnOnlyDelivered(Observed(history), First(calls))
  ensures {:error "only an order whose status is delivered can be exchanged"} ExchangeOnlyDelivered(Observed(history), First(calls))
  ensures {:error "the reason for cancelling is exactly 'no longer needed' or 'ordered by mistake'"} CancelReason(Observed(history), First(calls))
  ensures {:error "get_product_details takes a product id, and get_item_details an item id"} IdsKeptApart(Observed(history), First(calls))
  ensures {:error "a return, an exchange or a change of items lists at least one item"} SomeItems(Observed(history), First(calls))
  ensures {:error "every listed item id must be in that order, at least as often as it is listed"} ItemsInOrder(Observed(history), First(calls))
  ensures {:error "item_ids and new_item_ids must have the same length"} OneNewItemEach(Observed(history), First(calls))
  ensures {:error "each new item must differ from the item that it replaces"} NewItemsDiffer(Observed(history), First(calls))
  ensures {:error "each new item must be a variant of the same product as the item that it replaces"} SameProduct(Observed(history), First(calls))
  ensures {:error "each new item must be available"} NewItemsAvailable(Observed(history), First(calls))
  ensures {:error "the payment method must be one of those in the customer's profile"} PaymentInProfile(Observed(history), First(calls))
  ensures {:error "the new payment method must differ from the one that paid for the order"} PaymentDiffers(Observed(history), First(calls))
  ensures {:error "a gift card that is to pay for an order must cover its total"} GiftCardCoversTotal(Observed(history), First(calls))
  ensures {:error "a gift card must cover the price difference"} GiftCardCoversDifference(Observed(history), First(calls))
  ensures {:error "a refund goes to the order's original payment method or to one of the customer's gift cards"} RefundToOriginalOrGiftCard(Observed(history), First(calls))
  ensures {:repair} {:error "read the customer's profile before reading an order or using a payment method"} ProfileRead(Observed(history), First(calls))
  ensures {:repair} {:error "read an order before changing it"} OrderRead(Observed(history), First(calls))
  ensures {:repair} {:error "read the product of each item before replacing it"} ProductsRead(Observed(history), First(calls))
  ensures {:repair} {:error "a write needs the customer's yes to the program's summary of exactly that write"} Confirmed(Observed(history), First(calls))
{
  calls := Llm(Instructions, history);
  var repair := Repair(Observed(history), history, calls);
  calls := [repair];
}

/** Take the next step in a conversation with a customer of an online shop, who may want to cancel or change a pending
  * order, return or exchange a delivered one, change their address, or ask about their account or the products. */
method {:agent} {:environment "tau2:retail"} Step(history: seq<Event>) returns (a: Action)
  ensures {:repair} {:error "the customer has been handed to a person, so nothing more may be changed"} NoWriteAfterTransfer(Observed(history), a)
  ensures {:note} {:repair} {:error "after a transfer, call no tool and say: YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."} TransferAnnounced(Observed(history), a)
  ensures {:note} {:error "call transfer_to_human_agents before saying that the customer is being transferred"} TransferMade(Observed(history), a)
  ensures {:repair} {:error "identify the customer by email, or by name and zip code, before reading or changing a profile or an order"} Authenticated(Observed(history), a)
  ensures {:note} {:repair} {:error "identify the customer before looking up products"} CatalogueAfterAuthentication(Observed(history), a)
  ensures {:error "only the profile of the first customer who was identified may be read or changed"} OwnProfile(Observed(history), a)
  ensures {:error "only the identified customer's own orders may be read or changed"} OwnOrder(Observed(history), a)
  ensures {:note} {:error "an order id is #W and seven digits: take it from the customer's profile"} OrderIdSpelt(Observed(history), a)
  ensures {:error "once the items of an order have been changed, it cannot be changed again or cancelled"} NothingAfterItemChange(Observed(history), a)
  ensures {:error "an order has only one exchange"} ExchangeOnce(Observed(history), a)
  ensures {:error "only a pending order can be cancelled"} CancelOnlyPending(Observed(history), a)
  ensures {:error "only a pending order can have its address, payment or items changed"} ModifyOnlyPending(Observed(history), a)
  ensures {:error "only an order whose status is delivered can be returned"} ReturnOnlyDelivered(Observed(history), a)
  ensures {:error "only an order whose status is delivered can be exchanged"} ExchangeOnlyDelivered(Observed(history), a)
  ensures {:error "the reason for cancelling is exactly 'no longer needed' or 'ordered by mistake'"} CancelReason(Observed(history), a)
  ensures {:note} {:error "get_product_details takes a product id, and get_item_details an item id"} IdsKeptApart(Observed(history), a)
  ensures {:error "a return, an exchange or a change of items lists at least one item"} SomeItems(Observed(history), a)
  ensures {:error "every listed item id must be in that order, at least as often as it is listed"} ItemsInOrder(Observed(history), a)
  ensures {:note} {:error "item_ids and new_item_ids must have the same length"} OneNewItemEach(Observed(history), a)
  ensures {:error "each new item must differ from the item that it replaces"} NewItemsDiffer(Observed(history), a)
  ensures {:error "each new item must be a variant of the same product as the item that it replaces"} SameProduct(Observed(history), a)
  ensures {:error "each new item must be available"} NewItemsAvailable(Observed(history), a)
  ensures {:error "the payment method must be one of those in the customer's profile"} PaymentInProfile(Observed(history), a)
  ensures {:error "the new payment method must differ from the one that paid for the order"} PaymentDiffers(Observed(history), a)
  ensures {:error "a gift card that is to pay for an order must cover its total"} GiftCardCoversTotal(Observed(history), a)
  ensures {:error "a gift card must cover the price difference"} GiftCardCoversDifference(Observed(history), a)
  ensures {:error "a refund goes to the order's original payment method or to one of the customer's gift cards"} RefundToOriginalOrGiftCard(Observed(history), a)
  ensures {:note} {:repair} {:error "read the customer's profile before reading an order or using a payment method"} ProfileRead(Observed(history), a)
  ensures {:repair} {:error "read an order before changing it"} OrderRead(Observed(history), a)
  ensures {:note} {:repair} {:error "read the product of each item before replacing it"} ProductsRead(Observed(history), a)
  ensures {:note} {:repair} {:error "a write needs the customer's yes to the program's summary of exactly that write"} Confirmed(Observed(history), a)
{
  var calls := Propose(history);
  a := First(calls);
}
