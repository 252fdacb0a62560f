// Finding an email address, or a name and a zip code, in a customer's own words. A wrong reading costs one failed look-up.

include "contracts/confirmation.dfy"
include "contracts/text.dfy"
include "../contracts/tau2_retail_types.dfy"

predicate IsWordLetter(c: char)
{
  IsLetter(c) || IsDigit(c) || c in "@_#" || 0xC0 <= c as int <= 0x24F
}

/** A dot, a dash or an apostrophe is part of a word only inside it. */
function WordEnd(text: string, at: nat): (end: nat)
  requires at <= |text|
  ensures at <= end <= |text|
  decreases |text| - at
{
  if at < |text| && (IsWordLetter(text[at]) || (text[at] in ".-+'" && at + 1 < |text| && IsWordLetter(text[at + 1])))
  then WordEnd(text, at + 1)
  else at
}

/** The words from `at` on, and each mark between them. */
function Words(text: string, at: nat): seq<string>
  requires at <= |text|
  decreases |text| - at
{
  if at == |text| then []
  else if text[at] == ' ' then Words(text, at + 1)
  else
    var end := if IsWordLetter(text[at]) then WordEnd(text, at + 1) else at + 1;
    [text[at..end]] + Words(text, end)
}

predicate IsEmail(word: string)
{
  word != "" && '@' in word[1..] && '.' in word
}

predicate IsZip(word: string)
{
  |word| == 5 && forall i :: 0 <= i < |word| ==> IsDigit(word[i])
}

predicate IsCapitalised(word: string)
{
  |word| >= 2 && 'A' <= word[0] <= 'Z' && word != "I'm" && HasNoDigits(word)
}

function Emails(words: seq<string>): seq<Action>
{
  if words == [] then [] else (if IsEmail(words[0]) then [FindByEmail(words[0])] else []) + Emails(words[1..])
}

function FirstZip(words: seq<string>): Option<string>
{
  if words == [] then None else if IsZip(words[0]) then Some(words[0]) else FirstZip(words[1..])
}

/** The last two of the first run of capitalised words, as in "Hi I'm Mei Kim". */
function FirstName(words: seq<string>): Option<Name>
{
  if |words| < 2 then None
  else if IsCapitalised(words[0]) && IsCapitalised(words[1]) && (|words| == 2 || !IsCapitalised(words[2]))
  then Some(Name(words[0], words[1]))
  else FirstName(words[1..])
}

/** The name in the first user id, such as `mei_kim_1234`. Look-ups ignore case. */
function NameInUserId(words: seq<string>): Option<Name>
{
  if words == [] then None
  else
    var word := words[0];
    var first := NextStop(word, '_', 0);
    var second := if first < |word| then NextStop(word, '_', first + 1) else first;
    if 0 < first < second < |word| - 1 && IsDigit(word[second + 1]) && !IsEmail(word)
    then Some(Name(word[..first], word[first + 1..second]))
    else NameInUserId(words[1..])
}

function WithZip(name: Option<Name>, zip: Option<string>): seq<Action>
{
  if name.Some? && zip.Some? then [FindByName(name.value.first_name, name.value.last_name, zip.value)] else []
}

/** The look-ups that one message suggests. Only its start is read, so that a huge one takes no longer. */
function Credentials(text: string): seq<Action>
{
  var words := Words(if |text| <= 2000 then text else text[..2000], 0);
  Emails(words) + WithZip(NameInUserId(words), FirstZip(words)) + WithZip(FirstName(words), FirstZip(words))
}

/** The look-ups that the customer's last message suggests. */
function Offered(history: seq<Event>): seq<Action>
{
  if history == [] then []
  else if history[|history| - 1].outcome.Heard? then Credentials(history[|history| - 1].outcome.text)
  else Offered(history[..|history| - 1])
}
