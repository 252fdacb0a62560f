// A customer's yes, bound to exactly the writes that were read out. Only `IsYesTo` and `IsNo` are trusted.
// See docs/guide/conversations.md.
//
// A domain supplies:
//   - `Describe(a: Action): Entry`, such as `Entry("Cancel order", Group([Entry("order", Quoted(a.id))]))`, and a lemma
//     that two writes with one description are equal. `LineInjective` does the rest.
//   - `const Wording: set<string>`, with every heading and label that `Describe` uses. Each starts with a letter and has
//     no `:`, `)` or `\`. A summary with any other words outside its quotes agrees to nothing.
//   - A `Consent` in the state of its fold. It starts as `NoConsent`, and becomes `Agreed(said, heard, Wording)` at
//     every `Say`, and `Spend(consent, Describe(a))` at every write, whether or not the write succeeds.
//   - The rule `Covers(consent, Describe(a))` for writes, marked `{:repair}`, and the fallback
//     `Say(Asking(Summary(batch), said, heard))`, where `said` and `heard` are the last speech and its answer.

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
datatype Detail = Quoted(text: string) | Figure(number: int) | Several(details: seq<Detail>) | Group(entries: seq<Entry>)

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
  Several(Each(texts, (text: string) => Quoted(text)))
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
    after a plain no the matter is closed, and after an unclear answer the question is only yes or no. */
function Asking(speech: string, said: string, heard: string): string
{
  var lines := LinesOf(speech);
  if lines == [] || lines != LinesOf(said) || Assents(said, heard) then speech
  else if IsNo(heard) then Declined
  else FramedBriefly(lines)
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

// Writing. Each function puts its text before `rest`, so that no proof has to regroup a concatenation.

/** Draws a mark, from left to right: ASCII, and Latin, Greek, Cyrillic, Japanese, Chinese and Korean letters. */
predicate IsLegible(c: char)
{
  var code := c as int;
  0x20 <= code <= 0x7E || 0xC0 <= code <= 0x24F || 0x391 <= code <= 0x481 || 0x1E00 <= code <= 0x1EFF
  || 0x3041 <= code <= 0x3096 || 0x30A1 <= code <= 0x30FF || 0x4E00 <= code <= 0x9FFF || 0xAC00 <= code <= 0xD7A3
}

/** Dafny 2.3 cannot tell such characters apart by their numbers, so the character itself follows its number. */
predicate IsWide(c: char)
{
  c as int >= 0xD800
}

predicate IsNumeral(c: char)
{
  48 <= c as int <= 57
}

function ShowNat(n: nat, rest: string): (text: string)
  ensures text != "" && IsNumeral(text[0])
  decreases n
{
  var last := [(48 + n % 10) as char] + rest;
  if n < 10 then last else ShowNat(n / 10, last)
}

predicate IsVerbatim(c: char, stop: char)
{
  IsLegible(c) && c != stop && c != '\\' && (stop == '"' || c != ')')
}

/** Any other character is written by its number, as in `\10;`. */
function ShowChar(c: char, stop: char, rest: string): (text: string)
  ensures text != "" && text[0] == if IsVerbatim(c, stop) then c else '\\'
{
  if IsVerbatim(c, stop) then [c] + rest else ['\\'] + ShowNat(c as int, [';'] + if IsWide(c) then [c] + rest else rest)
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
  match detail
  case Quoted(words) => ['"'] + ShowText(words, '"', rest)
  case Figure(n) => if n < 0 then ['-'] + ShowNat(-n, rest) else ShowNat(n, rest)
  case Several(details) => ['['] + ShowDetails(details, rest)
  case Group(entries) => ['('] + ShowEntries(entries, rest)
}

function ShowComma(more: bool, rest: string): string
{
  if more then [','] + ([' '] + rest) else rest
}

function ShowDetails(details: seq<Detail>, rest: string): string
  decreases details
{
  if details == [] then [']'] + rest else ShowDetail(details[0], ShowComma(|details| > 1, ShowDetails(details[1..], rest)))
}

function ShowEntries(entries: seq<Entry>, rest: string): string
  decreases entries
{
  if entries == [] then [')'] + rest else ShowEntry(entries[0], ShowComma(|entries| > 1, ShowEntries(entries[1..], rest)))
}

// Each has over 40 characters, so that Dafny is not told them. Their letters would slow every proof that uses `Agreed`.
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

// Reading a summary back.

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
  if from >= |text| then {}
  else if !IsNumeral(text[from]) then NumbersFrom(text, from + 1)
  else {NumberAt(text, from)} + NumbersFrom(text, from + |NumberAt(text, from)|)
}

function Unbulleted(text: string): seq<string>
  decreases |text|
{
  var end := NextStop(text, '\n', 0);
  if 2 <= end < |text| then [text[2..end]] + Unbulleted(text[end + 1..]) else []
}

function LinesOf(said: string): seq<string>
{
  if SummaryStart <= said && |SummaryStart| + |SummaryEnd| <= |said|
  then Unbulleted(said[|SummaryStart|..|said| - |SummaryEnd|])
  else if QuestionStart <= said then Unbulleted(said[|QuestionStart|..])
  else []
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
  if text == "" then true
  else if text[0] in {' ', ',', '-', '(', ')', '[', ']'} || IsNumeral(text[0]) then KeepsTo(text[1..], wording)
  else
    var end := NextStop(text, if text[0] == '"' then '"' else ':', 1);
    end < |text| && (text[0] == '"' || text[..end] in wording) && KeepsTo(text[end + 1..], wording)
}

predicate IsWorded(line: string, wording: set<string>)
{
  line[..NextStop(line, ':', 0)] in wording && KeepsTo(line, wording)
}

/** The whole of `said` has the form of a summary: there is no room in it for a model's own sentences. */
predicate IsSummary(said: string, wording: set<string>)
{
  IsFramed(said) && forall line :: line in LinesOf(said) ==> IsWorded(line, wording) && IsPrintable(line)
}

// What a domain's theorems use.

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
  forall i | 0 <= i < |a| ensures a[i] == b[i] {
    LineInjective(a[i], b[i]);
  }
}

// Proofs that the writing is injective: each piece of text shows where it ends.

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
  if EndsNumber(text) then (value, text) else ReadNat(text[1..], 10 * value + (text[0] as int - 48))
}

lemma NatReadBack(n: nat, rest: string)
  ensures ReadNat(ShowNat(n, rest), 0) == ReadNat(rest, n)
  decreases n
{
  var last := [(48 + n % 10) as char] + rest;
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
    var afterA, afterB := if IsWide(a) then [a] + s else s, if IsWide(b) then [b] + t else t;
    SameHead('\\', ShowNat(a as int, [';'] + afterA), '\\', ShowNat(b as int, [';'] + afterB));
    NatInjective(a as int, [';'] + afterA, b as int, [';'] + afterB);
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

// Proofs that every line is printable.

lemma NatPrintable(n: nat, rest: string)
  requires IsPrintable(rest)
  ensures IsPrintable(ShowNat(n, rest))
  decreases n
{
  if n >= 10 {
    NatPrintable(n / 10, [(48 + n % 10) as char] + rest);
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
    NatPrintable(c as int, [';'] + if IsWide(c) then [c] + after else after);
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
  match detail
  case Quoted(words) => TextPrintable(words, '"', rest);
  case Figure(n) => NatPrintable(if n < 0 then -n else n, rest);
  case Several(details) => DetailsPrintable(details, rest);
  case Group(entries) => EntriesPrintable(entries, rest);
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

// Proofs that a summary gives its lines back.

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
  forall i | 0 <= i < |batch| ensures IsPrintable(Lines(batch)[i]) {
    LinePrintable(batch[i]);
  }
  MiddleReadBack(SummaryStart, Bulleted(Lines(batch)), SummaryEnd);
  BulletsReadBack(Lines(batch));
}
