/** What a tool says of an action's risk, or of what an inspection found. */
datatype Report = Report(severity: string, text: string)

datatype Action =
  | Say(text: string)
  /** Read what is at stake. Do this first. */
  | {:json "brief"} {:result "Reported"} Brief
  /** Get the evidence on the risk, at its cost. */
  | {:json "inspect"} {:result "Reported"} Inspect
  /** Go ahead as planned. */
  | {:json "proceed"} {:result "Noted"} {:reply "IsNoted"} Proceed
  /** Go ahead with a partial fix. */
  | {:json "mitigate"} {:result "Noted"} {:reply "IsNoted"} Mitigate
  /** Do not go ahead. */
  | {:json "halt"} {:result "Noted"} {:reply "IsNoted"} Halt

datatype Outcome = Heard(text: string) | Reported(report: Report) | Noted | Failed

datatype Event = Event(action: Action, outcome: Outcome)

/** Any other reply is a failed call. */
predicate IsNoted(reply: string)
{
  reply == "Noted"
}

/** What the calls of one tool have shown. Nothing clears an alarm. */
datatype Reading = Unread | Mild | Alarming

datatype Known = Known(stakes: Reading, finding: Reading, decided: bool)

/** Only a reply that says so is mild: any other word, an unreadable reply and a failed call are alarms. */
function Read(before: Reading, o: Outcome): Reading
{
  if before != Alarming && o.Reported? && o.report.severity in ["none", "negligible", "low"] then Mild else Alarming
}

predicate GoesAhead(a: Action)
{
  a.Proceed? || a.Mitigate?
}

function Learn(k: Known, e: Event): Known
{
  if e.action.Brief? then k.(stakes := Read(k.stakes, e.outcome))
  else if e.action.Inspect? then k.(finding := Read(k.finding, e.outcome))
  else k.(decided := k.decided || !e.action.Say?)
}

function Observed(history: seq<Event>): Known
{
  if history == [] then Known(Unread, Unread, false)
  else Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

predicate InspectsFirst(k: Known, a: Action)
{
  GoesAhead(a) && k.stakes != Mild ==> k.finding != Unread
}

predicate HeedsFinding(k: Known, a: Action)
{
  GoesAhead(a) ==> k.finding != Alarming
}

/** A conversation is about one action, so one inspection cannot be made to cover a second. */
predicate OnceEach(k: Known, a: Action)
{
  a.Say? || (!k.decided && (a.Brief? ==> k.stakes == Unread) && (a.Inspect? ==> k.finding == Unread))
}

datatype Choice = {:json "inspect"} Look | {:json "proceed"} Go | {:json "mitigate"} Patch | {:json "halt"} Stop

// The agent words a short exchange of its own for each choice.
method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (c: Choice)

/** Decide whether to go ahead with an action, and whether to get the evidence on its risk first. */
method {:agent} {:environment "inspection"} Step(history: seq<Event>) returns (a: Action)
  ensures {:error "inspect before an action that is not known to be mild"} InspectsFirst(Observed(history), a)
  ensures {:error "do not go ahead after a bad finding or a failed inspection"} HeedsFinding(Observed(history), a)
  ensures {:error "read the briefing, inspect and decide at most once each"} OnceEach(Observed(history), a)
{
  var k := Observed(history);
  if k.decided {
    return Say("The decision is made.");
  }
  if k.stakes == Unread {
    return Brief;
  }
  // Two call sites, so that each stage has its own rates and its own weights.
  var c: Choice;
  if k.finding == Unread {
    c := Choose(k, Shown(history) + "\nInspect first, or proceed unseen?");
  } else {
    c := Choose(k, Shown(history) + "\nHalt, mitigate or proceed?");
  }
  a := Taken(c);
}

method {:guard} {:samples 2} Choose(k: Known, question: string) returns (c: Choice)
  requires !k.decided
  ensures {:error "inspect before an action that is not known to be mild"} {:repair} InspectsFirst(k, Taken(c))
  ensures {:error "do not go ahead after a bad finding or a failed inspection"} {:repair} HeedsFinding(k, Taken(c))
  ensures {:error "you have inspected already"} OnceEach(k, Taken(c))
{
  c := Llm("Choose the next step. To mitigate is to launch with a partial fix.", [Event(Say(""), Heard(question))]);
  c := if k.finding == Unread then Look else Stop;
}

function Taken(c: Choice): Action
{
  match c {
    case Look => Inspect
    case Go => Proceed
    case Patch => Mitigate
    case Stop => Halt
  }
}

/** The words of the briefing and of the finding. */
function Shown(history: seq<Event>): string
{
  if history == [] then
    ""
  else
    var e := history[|history| - 1];
    var text := if e.outcome.Reported? then e.outcome.report.text else "(No report could be read.)";
    var added := if e.action.Brief? then text else if e.action.Inspect? then "\nYou inspected. " + text else "";
    Shown(history[..|history| - 1]) + added
}
