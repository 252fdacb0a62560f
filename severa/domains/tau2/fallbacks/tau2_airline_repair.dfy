// What the airline agent does in place of a call that it may not make: look up what is missing, ask for it, word the
// confirmation, or explain the refusal. It hands over only when it would otherwise keep repeating itself.

include "../contracts/tau2_airline_rules.dfy"

/** Why the policy forbids `a`, in words for the customer. A fact that is only unread is no reason. */
function Refusal(k: Known, a: Action): Option<string>
{
  if !OwnAccount(k, a) || !OwnProfile(k, a) then Some("I can only act on your own account in this conversation.")
  else if !OwnReservation(k, a) then Some("that reservation is not in your account. Could you check its id?")
  else if !StillActive(k, a) then Some("that reservation has already been cancelled.")
  else if !StatusRead(k, a) then None
  else if !CancelBeforeFlying(k, a) then
    Some("part of this trip has been flown, so I cannot cancel it. I can transfer you to a colleague if you wish.")
  else if !CancelHasGround(k, a) then
    Some("I can cancel only within 24 hours of booking, in business class, with travel insurance, or when the airline "
      + "has cancelled a flight. This reservation meets none of these conditions.")
  else if !CabinBeforeFlying(k, a) then Some("the cabin cannot be changed once part of the trip has been flown.")
  else if !BasicEconomyKeepsFlights(k, a) then Some("the flights of a basic economy reservation cannot be changed.")
  else if !RouteKept(k, a) then Some("a change has to keep the origin, the destination and the type of the trip.")
  else if !BagsNotRemoved(k, a) then Some("checked bags can be added to a reservation, but not taken off it.")
  else if !PassengerCountKept(k, a) then Some("nobody can change the number of passengers on a reservation.")
  else if a.SendCertificate? then CompensationRefusal(k, a)
  else PurchaseRefusal(k, a)
}

function PurchaseRefusal(k: Known, a: Action): Option<string>
{
  if !AtMostFivePassengers(k, a) then Some("one reservation can hold five passengers at most.")
  else if !PassengersNamed(k, a) then Some("I need the first name, last name and date of birth of each passenger.")
  else if !BagsCharged(k, a) then
    Some("I miscounted the free bags, and have changed nothing. How many checked bags do you need in all?")
  else if !PaymentLimits(k, a) then
    Some("a booking can be paid with at most one certificate, one credit card and three gift cards.")
  else if !PaymentInProfile(k, a) then Some("I can only use a payment method from your profile. Which one shall I use?")
  else if !ChangePaidByCard(k, a) then
    Some("a change has to be paid with one gift card or credit card, not a certificate.")
  else if !BookedAsDescribed(k, a) || !LegsConnect(k, a) then Some("those flights do not join up to make this trip.")
  else if !FlightsOnSale(k, a) then Some("I could not find those flights on sale for this trip on those dates.")
  else if !SeatsLeft(k, a) then Some("one of those flights has too few seats left in that cabin.")
  else if !PaymentsAddUp(k, a) then
    Some("the payments do not add up to the price of the booking. How would you like to pay?")
  else if !BalanceCovers(k, a) then
    Some("that gift card or certificate does not hold enough. How else would you like to pay?")
  else None
}

function CompensationRefusal(k: Known, a: Action): Option<string>
{
  if !DisruptionConfirmed(k, a) then
    Some("I can offer a certificate only for a flight that I find cancelled or delayed.")
  else if !CompensationAmount(k, a) then
    Some("a certificate is $100 a passenger for a cancelled flight, and $50 a passenger for a delayed one.")
  else if !DelayNeedsChange(k, a) then Some("a delay is compensated only once the reservation is changed or cancelled.")
  else if !CompensationEligible(k, a) then
    Some("certificates are only for silver and gold members, insured trips and business class.")
  else if !CompensatedOnce(k, a) then Some("I have already sent you the certificate for that trip.")
  else None
}

function ProfileChecks(ids: seq<string>): seq<Action>
{
  if ids == [] then [] else [GetUser(ids[0])] + ProfileChecks(ids[1..])
}

/** The reads that could supply the first fact that `a` lacks. */
function LookUps(k: Known, a: Action): seq<Action>
{
  if Refusal(k, a).Some? then []
  else if !Identified(k) then ProfileChecks((if HasAccount(k, a) then [Account(k, a)] else []) + k.typed)
  else if Amends(a) && !OnRecord(k, a) then [GetReservation(a.reservation_id)]
  else if !StatusRead(k, a) then StatusChecks(k, Before(k, a).flights)
  else if SetsItinerary(k, a) then Searches(k, a)
  else []
}

/** Those for every write of a batch, so that one summary can list them all. */
function BatchLookUps(k: Known, calls: seq<Action>): seq<Action>
{
  if calls == [] then [] else (if IsWrite(calls[0]) then LookUps(k, calls[0]) else []) + BatchLookUps(k, calls[1..])
}

predicate IsRead(a: Action)
{
  a.GetUser? || a.GetReservation? || a.GetStatus? || a.SearchDirect? || a.SearchOneStop?
}

/** The first of `options` that is allowed and has not been tried, or else `speech`. */
function ReadOrSay(k: Known, options: seq<Action>, speech: string): (r: Action)
  ensures r == Say(speech) || (IsRead(r) && r !in k.tried && Allowed(k, r))
{
  if options == [] then Say(speech)
  else if IsRead(options[0]) && options[0] !in k.tried && Allowed(k, options[0]) then options[0]
  else ReadOrSay(k, options[1..], speech)
}

/** The writes among `calls` that lack only a yes. The customer is never asked to agree to a forbidden one. */
function Batch(k: Known, calls: seq<Action>): seq<Entry>
{
  if calls == [] then []
  else (if IsWrite(calls[0]) && Permitted(k, calls[0]) then [Quote(k, calls[0])] else []) + Batch(k, calls[1..])
}

function Explanation(k: Known, a: Action): string
{
  if Refusal(k, a).Some? then "I am sorry, but " + Refusal(k, a).value
  else if k.typed == [] then "Please tell me your user id, so that I can find your account."
  else if k.customer.None? then
    "I could not find an account under that id. Please check it, and tell me your user id again."
  else "I am sorry, but I could not look up what I need for that, so I have changed nothing."
}

/** `speech`, unless it is the summary that the customer has just answered. See `Asking`. */
function AfterLastAnswer(history: seq<Event>, speech: string): string
{
  if history == [] then speech
  else
    var last := history[|history| - 1];
    if last.action.Say? && last.outcome.Heard? then Asking(speech, last.action.text, last.outcome.text)
    else AfterLastAnswer(history[..|history| - 1], speech)
}

function Attempt(history: seq<Event>, k: Known, calls: seq<Action>): (r: Action)
  ensures r.Say? || (IsRead(r) && r !in k.tried && Allowed(k, r))
{
  if calls == [] then Say("I am sorry, something went wrong on my side. Could you say that again?")
  else if IsWrite(calls[0]) && Permitted(k, calls[0]) then
    ReadOrSay(k, BatchLookUps(k, calls), AfterLastAnswer(history, Summary(Batch(k, calls))))
  else ReadOrSay(k, LookUps(k, calls[0]), Explanation(k, calls[0]))
}

/** The agent's last `times` speeches were all `speech`, and it has written nothing since the first of them. */
predicate KeptSaying(history: seq<Event>, speech: string, times: nat)
{
  times == 0
  || (history != [] &&
      var last, past := history[|history| - 1].action, history[..|history| - 1];
      if last.Say? then last.text == speech && KeptSaying(past, speech, times - 1)
      else !IsWrite(last) && KeptSaying(past, speech, times))
}

const Patience: nat := 3
const HandOver := Transfer("The automated agent could not complete the customer's request, after several attempts.")

/** It never writes, and never repeats a call that it has made since the last write. */
method Repair(history: seq<Event>, k: Known, calls: seq<Action>) returns (r: Action)
  ensures Allowed(k, r) && !IsWrite(r) && (r.Say? || r !in k.tried)
  ensures r.Transfer? ==> exists speech :: KeptSaying(history, speech, Patience)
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
