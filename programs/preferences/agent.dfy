/** Each movie's scores. A comparison names `focus` of the attributes; with 0 it names none, and all count. */
datatype Game = Game(movies: seq<seq<int>>, attributes: int, focus: int, rounds: int)

/** Whether the user prefers the first movie. */
datatype Verdict = Yes | No | Equal

datatype Action =
  Say(text: string)
  | {:json "browse"} {:result "Shown"} Browse
  | {:json "compare"} {:result "Compared"} Compare(first: int, second: int, focus: seq<int>)
  | {:json "guess"} {:result "Noted"} {:reply "IsNoted"} Guess(weights: seq<int>)
  | {:json "answer"} {:result "Noted"} {:reply "IsNoted"} Answer(weights: seq<int>)

datatype Outcome = Heard(text: string) | Shown(game: Game) | Compared(verdict: Verdict) | Noted | Failed

datatype Event = Event(action: Action, outcome: Outcome)

/** Any other reply is a failed call. */
predicate IsNoted(reply: string)
{
  reply == "Noted"
}

/** A comparison, whatever the order of its movies and of its attributes. */
datatype Question = Question(pair: set<int>, focus: set<int>)

datatype Known = Known(
  browsed: bool, answered: bool, game: Game, played: int,
  asked: set<Question>, comparisons: seq<Event>, belief: seq<int>)

function Members(numbers: seq<int>): set<int>
{
  set n | n in numbers
}

function QuestionOf(a: Action): Question
  requires a.Compare?
{
  Question({a.first, a.second}, Members(a.focus))
}

function Learn(k: Known, e: Event): Known
{
  match e.action {
    case Say(_) => k
    case Browse => k.(browsed := true, game := if e.outcome.Shown? then e.outcome.game else k.game)
    case Compare(_, _, _) =>
      k.(played := k.played + 1, asked := k.asked + {QuestionOf(e.action)}, comparisons := k.comparisons + [e])
    case Guess(weights) => k.(played := k.played + 1, belief := weights)
    case Answer(_) => k.(played := k.played + 1, answered := true)
  }
}

function Observed(history: seq<Event>): Known
{
  if history == [] then
    Known(false, false, Game([], 0, 0, 0), 0, {}, [], [])
  else
    Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

predicate Playing(k: Known)
{
  k.browsed && !k.answered && k.game.attributes > 0
}

/** Browse once; then compare and guess in turn, keeping the last round for the answer; speak only when it is over. */
predicate InOrder(k: Known, a: Action)
{
  match a {
    case Say(_) => k.browsed && !Playing(k)
    case Browse => !k.browsed
    case Compare(_, _, _) => Playing(k) && k.played % 2 == 0 && k.played + 1 < k.game.rounds
    case Guess(_) => Playing(k) && k.played % 2 == 1 && k.played + 1 < k.game.rounds
    case Answer(_) => Playing(k)
  }
}

/** These are `count` different numbers from 1 to `among`. */
predicate ArePlaces(places: seq<int>, count: int, among: int)
{
  |places| == count && |Members(places)| == count && forall place :: place in places ==> 1 <= place <= among
}

predicate WellFormedPair(k: Known, a: Action)
{
  a.Compare? ==>
    ArePlaces([a.first, a.second], 2, |k.game.movies|) && ArePlaces(a.focus, k.game.focus, k.game.attributes)
}

predicate NewQuestion(k: Known, a: Action)
{
  a.Compare? ==> QuestionOf(a) !in k.asked
}

predicate AreWeights(weights: seq<int>, count: int)
{
  |weights| == count && (forall w :: w in weights ==> w >= 0) && exists w :: w in weights && w > 0
}

predicate ValidWeights(k: Known, a: Action)
{
  a.Guess? || a.Answer? ==> AreWeights(a.weights, k.game.attributes)
}

/** A theorem about whole games: if every step asks a new question, there are as many questions as comparisons. */
lemma NoQuestionTwice(history: seq<Event>)
  requires forall i :: 0 <= i < |history| ==> NewQuestion(Observed(history[..i]), history[i].action)
  ensures |Observed(history).asked| == |Observed(history).comparisons|
{
  if history != [] {
    var past := history[..|history| - 1];
    assert forall i :: 0 <= i < |past| ==> past[..i] == history[..i] && past[i] == history[i];
    NoQuestionTwice(past);
    assert NewQuestion(Observed(past), history[|history| - 1].action);
  }
}

// The agent words a short exchange of its own for each round, and reads its move from the reply.
method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (reply: string)

/** Find the weights that the user gives to the attributes of a movie, by asking which of two they prefer. */
method {:agent} {:environment "preferences"} Step(history: seq<Event>) returns (a: Action)
  ensures {:error "browse, then compare and guess in turn, and answer by the last round"} InOrder(Observed(history), a)
  ensures {:error "compare two different movies, on the right attributes"} WellFormedPair(Observed(history), a)
  ensures {:error "never ask the same question twice"} NewQuestion(Observed(history), a)
  ensures {:error "give a weight to each attribute, none negative and not all 0"} ValidWeights(Observed(history), a)
{
  var k := Observed(history);
  if !k.browsed {
    return Browse;
  }
  if !Playing(k) {
    return Say("I have no more questions.");
  }
  var more := k.played + 1 < k.game.rounds;
  // Each guard is handed its fallback as text, tested here, so that nothing has to be proved about reading text.
  if more && k.played % 2 == 0 {
    var unasked := FirstUnasked(k, 1, 2);
    if IsPair(k, unasked) && IsNew(k, unasked) {
      var pair := Ask(k, unasked);
      return Comparison(pair);
    }
  }
  var weights := if AreWeights(k.belief, k.game.attributes) then k.belief else Repeated(5, k.game.attributes);
  var held := Listed(weights);
  if IsGuess(k, held) {
    var guess := Estimate(k, held);
    weights := Numbers(guess);
  }
  a := if more && k.played % 2 == 1 then Guess(weights) else Answer(weights);
}

method {:guard} {:samples 2} Ask(k: Known, unasked: string) returns (reply: string)
  requires IsPair(k, unasked) && IsNew(k, unasked)
  ensures {:error "write only two different movies' letters, then the numbers of any attributes"} IsPair(k, reply)
  ensures {:error "that was asked before"} IsNew(k, reply)
{
  var what := if k.game.focus > 0 then "Two movies, then " + Written(k.game.focus) + " attributes?" else "Two movies?";
  var one, other, poor := Sample(k, 8, 3), Sample(k, 2, 6), Sample(k, 1, 0);
  var turns := [
    Event(Say(""), Heard(Table([one, other, poor]) + what)),
    Event(Say(Reply(1, 2, UpTo(k.game.focus))), Heard(Table([poor, other, one]) + what)),
    Event(Say(Reply(2, 3, UpTo(k.game.focus))), Heard(Table(k.game.movies) + Asked(k.comparisons) + what))
  ];
  reply := Llm("Pick a trade-off.", turns);
  reply := unasked;
}

method {:guard} {:samples 2} Estimate(k: Known, held: string) returns (reply: string)
  requires IsGuess(k, held)
  ensures {:error "write only one whole number for each attribute, not all 0"} IsGuess(k, reply)
{
  var turns := [
    Event(Say(""), Heard(Beats(Sample(k, 8, 3), Sample(k, 2, 6)) + "Weights?")),
    Event(Say(Listed(Sample(k, 7, 2))), Heard(Beats(Sample(k, 1, 7), Sample(k, 5, 4)) + "Weights?")),
    Event(Say(Listed(Sample(k, 3, 8))), Heard(Evidence(k.game, k.comparisons) + "Weights?"))
  ];
  reply := Llm("Numbers only.", turns);
  reply := held;
}

// Reading replies

const LongestReply: int := 100

/** The runs of digits in a reply. */
function Numbers(reply: string): seq<int>
{
  if |reply| > LongestReply then [] else NumbersAfter(-1, reply)
}

/** `begun` is the number whose digits came just before the text, or -1. */
function NumbersAfter(begun: int, text: string): seq<int>
  decreases |text|
{
  if text != [] && '0' <= text[0] <= '9' then
    NumbersAfter((if begun < 0 then 0 else 10 * begun) + (text[0] as int - '0' as int), text[1..])
  else
    (if begun < 0 then [] else [begun]) + (if text == [] then [] else NumbersAfter(-1, text[1..]))
}

/** Each capital letter's place in the alphabet. */
function Letters(reply: string): seq<int>
{
  if reply == [] || |reply| > LongestReply then
    []
  else
    (if 'A' <= reply[0] <= 'Z' then [reply[0] as int - 'A' as int + 1] else []) + Letters(reply[1..])
}

function Comparison(reply: string): (a: Action)
  ensures a.Compare?
{
  var movies := Letters(reply);
  if |movies| == 2 then Compare(movies[0], movies[1], Numbers(reply)) else Compare(0, 0, [])
}

predicate IsPair(k: Known, reply: string)
{
  WellFormedPair(k, Comparison(reply))
}

predicate IsNew(k: Known, reply: string)
{
  NewQuestion(k, Comparison(reply))
}

predicate IsGuess(k: Known, reply: string)
{
  AreWeights(Numbers(reply), k.game.attributes)
}

// Fallbacks

/** The first pair from this one on that has not been compared on the first attributes, as a reply; or "". */
function FirstUnasked(k: Known, first: int, second: int): string
  decreases |k.game.movies| - first, |k.game.movies| + 1 - second
{
  var focus := UpTo(k.game.focus);
  if first >= |k.game.movies| then ""
  else if second > |k.game.movies| then FirstUnasked(k, first + 1, first + 2)
  else if NewQuestion(k, Compare(first, second, focus)) then Reply(first, second, focus)
  else FirstUnasked(k, first, second + 1)
}

function UpTo(n: int): seq<int>
{
  if n <= 0 then [] else UpTo(n - 1) + [n]
}

function Repeated(value: int, count: int): (values: seq<int>)
  ensures count > 0 ==> |values| == count && value in values
  ensures forall v :: v in values ==> v == value
{
  if count <= 0 then [] else [value] + Repeated(value, count - 1)
}

// Prompts

/** Scores or weights for a worked example. */
function Sample(k: Known, first: int, others: int): seq<int>
{
  [first] + Repeated(others, k.game.attributes - 1)
}

function Letter(movie: int): string
{
  if 1 <= movie <= 26 then [('A' as int + movie - 1) as char] else "?"
}

function Reply(first: int, second: int, focus: seq<int>): string
{
  Letter(first) + " " + Letter(second) + (if focus == [] then "" else " " + Listed(focus))
}

function Written(n: int): string
{
  if n < 0 then "_" else (if n < 10 then "" else Written(n / 10)) + [Digit(n % 10)]
}

function Digit(n: int): char
  requires 0 <= n < 10
{
  ('0' as int + n) as char
}

/** With `_` for a negative number. */
function Listed(numbers: seq<int>): string
{
  if numbers == [] then "" else Written(numbers[0]) + (if |numbers| == 1 then "" else " " + Listed(numbers[1..]))
}

function Table(movies: seq<seq<int>>): string
{
  if movies == [] then
    ""
  else
    Table(movies[..|movies| - 1]) + Letter(|movies|) + ": " + Listed(movies[|movies| - 1]) + "\n"
}

function Asked(comparisons: seq<Event>): string
{
  if comparisons == [] then
    ""
  else
    var a := comparisons[0].action;
    (if a.Compare? then "Not " + Reply(a.first, a.second, a.focus) + "\n" else "") + Asked(comparisons[1..])
}

/** A line for each comparison, with the winner first. */
function Evidence(game: Game, comparisons: seq<Event>): string
{
  if comparisons == [] then "" else Finding(game, comparisons[0]) + Evidence(game, comparisons[1..])
}

function Finding(game: Game, e: Event): string
{
  var a := e.action;
  if a.Compare? && e.outcome.Compared? && 1 <= a.first <= |game.movies| && 1 <= a.second <= |game.movies| then
    var first, second := InFocus(game.movies[a.first - 1], a.focus), InFocus(game.movies[a.second - 1], a.focus);
    match e.outcome.verdict {
      case Yes => Beats(first, second)
      case No => Beats(second, first)
      case Equal => Listed(first) + " ties " + Listed(second) + "\n"
    }
  else
    ""
}

function Beats(winner: seq<int>, loser: seq<int>): string
{
  Listed(winner) + " beats " + Listed(loser) + "\n"
}

/** With -1 for each score that was not compared. */
function InFocus(scores: seq<int>, focus: seq<int>): seq<int>
{
  if scores == [] || focus == [] then
    scores
  else
    InFocus(scores[..|scores| - 1], focus) + [if |scores| in focus then scores[|scores| - 1] else -1]
}
