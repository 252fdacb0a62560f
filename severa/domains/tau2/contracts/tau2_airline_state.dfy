// What an airline conversation has shown so far. It is a fold over the history: nothing here sees the database.

include "contracts/text.dfy"
include "tau2_airline_summary.dfy"

datatype Route = Route(origin: string, destination: string)

datatype Known = Known(
  /** The words of the customer that have the shape of a user id, in the order given. */
  typed: seq<string>,
  /** The first of those whose profile was read. */
  customer: Option<string>,
  /** By user id, with the balances and the list of reservations brought up to date after each write. */
  profiles: map<string, Profile>,
  /** By id, each as the latest read or write returned it. */
  reservations: map<string, Reservation>,
  /** The legs that changes have taken out of each reservation. One may be what the customer complains of. */
  dropped: set<(string, Leg)>,
  /** The reservations that were cancelled, or whose flights or cabin were changed. */
  changed: set<string>,
  /** By flight number, from searches and reservations. No tool gives a flight's airports from its number. */
  routes: map<string, Route>,
  offers: map<Leg, Offer>,
  statuses: map<Leg, string>,
  /** The calls, other than writes, made since the last write, whatever they returned. */
  tried: set<Action>,
  /** The amounts of the certificates sent. */
  certificates: multiset<int>,
  consent: Consent,
  transferred: bool)

function Observed(history: seq<Event>): Known
{
  if history == [] then
    Known([], None, map[], map[], {}, {}, map[], map[], map[], {}, multiset{}, NoConsent, false)
  else Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

function Learn(k: Known, e: Event): Known
{
  var a, o := e.action, e.outcome;
  Known(
    if o.Heard? then k.typed + UserIds(o.text) else k.typed,
    if k.customer.None? && a.GetUser? && o.GotProfile? && a.user_id in k.typed then Some(a.user_id) else k.customer,
    ProfilesAfter(k, a, o),
    if o.Reserved? then k.reservations[Subject(a, o.reservation) := o.reservation] else k.reservations,
    if a.SetFlights? && o.Reserved? && OnRecord(k, a) then k.dropped + Dropped(k, a) else k.dropped,
    if (a.SetFlights? || a.Cancel?) && o.Reserved? then k.changed + {a.reservation_id} else k.changed,
    WithRoutes(WithSegments(k.routes, if o.Reserved? then o.reservation.flights else []), Found(o)),
    OffersAfter(k, a, o),
    if a.GetStatus? && o.GotStatus? then k.statuses[Leg(a.flight_number, a.date) := o.status] else k.statuses,
    if IsWrite(a) then {} else if a.Say? then k.tried else k.tried + {a},
    if a.SendCertificate? && o.Told? then k.certificates + multiset{a.amount as int} else k.certificates,
    ConsentAfter(k, a, o),
    k.transferred || (a.Transfer? && o.Told?))
}

function ConsentAfter(k: Known, a: Action, o: Outcome): Consent
{
  if a.Say? then (if o.Heard? then Agreed(a.text, o.text, Wording) else NoConsent)
  else if IsWrite(a) then Spend(k.consent, Quote(k, a))
  else k.consent
}

// User ids.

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
  if word == "" then ""
  else [if 'A' <= word[0] <= 'Z' then (word[0] as int + 32) as char else word[0]] + LowerCase(word[1..])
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
  if mark == |text| then []
  else
    var end := WordEnd(text, mark + 1);
    var word := LowerCase(WordAt(text, mark));
    (if IsDigit(text[end - 1]) && SourceByName(word) == "" then [word] else []) + UserIdsFrom(text, end)
}

// Profiles.

const CreditCard := "credit_card"
const GiftCard := "gift_card"
const Certificate := "certificate"

/** The kind of payment method that an id is named after, or "". */
function SourceByName(id: string): string
{
  if CreditCard <= id then CreditCard
  else if GiftCard <= id then GiftCard
  else if Certificate <= id then Certificate
  else ""
}

function ProfilesAfter(k: Known, a: Action, o: Outcome): map<string, Profile>
{
  if a.GetUser? && o.GotProfile? then k.profiles[a.user_id := o.profile]
  else if a.SendCertificate? && o.Told? && HasProfile(k, a) then
    // The reply is a sentence, in which the first word with an underscore is the new certificate's id.
    var p, id := ProfileFor(k, a), WordAt(o.answer, NextStop(o.answer, '_', 0));
    var sent := Means(Certificate, None, None, Some(a.amount as real));
    k.profiles[a.user_id := p.(payment_methods := p.payment_methods[id := sent])]
  else if (a.Book? || a.SetFlights? || a.SetBags?) && o.Reserved? && HasProfile(k, a) then
    var p, charges := ProfileFor(k, a), o.reservation.payment_history;
    var earlier := if a.Book? then 0 else |Before(k, a).payment_history|;
    k.profiles[Account(k, a) := p.(
      payment_methods := Debited(p.payment_methods, if earlier <= |charges| then charges[earlier..] else []),
      reservations := p.reservations + if a.Book? then [o.reservation.reservation_id] else [])]
  else k.profiles
}

/** A certificate is used up whole. A gift card keeps the rest. */
function Debited(methods: map<string, Means>, charges: seq<Charge>): map<string, Means>
  decreases |charges|
{
  if charges == [] then methods
  else
    var id := charges[0].payment_id;
    Debited(
      if id !in methods || methods[id].amount.None? then methods
      else if methods[id].source == Certificate then methods - {id}
      else methods[id := methods[id].(amount := Some(methods[id].amount.value - charges[0].amount as real))],
      charges[1..])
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

// Reservations.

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

// Flights.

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
  if segments == [] then routes
  else
    var s := segments[0];
    WithSegments(routes[s.flight_number := Route(s.origin, s.destination)], segments[1..])
}

function WithRoutes(routes: map<string, Route>, found: seq<Offer>): map<string, Route>
  decreases |found|
{
  if found == [] then routes
  else WithRoutes(routes[found[0].flight_number := Route(found[0].origin, found[0].destination)], found[1..])
}

function WithOffers(offers: map<Leg, Offer>, found: seq<Offer>, asked: string): map<Leg, Offer>
  decreases |found|
{
  if found == [] then offers
  else
    var leg := Leg(found[0].flight_number, if found[0].date.Some? then found[0].date.value else asked);
    WithOffers(offers[leg := found[0]], found[1..], asked)
}

/** Only a booking takes seats. A change or a cancellation neither takes nor frees any. */
function OffersAfter(k: Known, a: Action, o: Outcome): map<Leg, Offer>
{
  if a.SearchDirect? || a.SearchOneStop? then WithOffers(k.offers, Found(o), a.date)
  else if a.Book? && o.Reserved? then WithoutSeats(k.offers, a.flights, a.cabin, |a.passengers|)
  else k.offers
}

function WithoutSeats(offers: map<Leg, Offer>, legs: seq<Leg>, cabin: Cabin, taken: int): map<Leg, Offer>
  decreases |legs|
{
  if legs == [] then offers
  else if legs[0] !in offers then WithoutSeats(offers, legs[1..], cabin, taken)
  else
    var seats := offers[legs[0]].available_seats;
    var left :=
      if cabin.BasicEconomy? then seats.(basic_economy := seats.basic_economy - taken)
      else if cabin.Economy? then seats.(economy := seats.economy - taken)
      else seats.(business := seats.business - taken);
    WithoutSeats(offers[legs[0] := offers[legs[0]].(available_seats := left)], legs[1..], cabin, taken)
}

// Prices.

const BagFee := 50
const InsuranceFee := 30

function InCabin(figures: ByCabin, cabin: Cabin): int
{
  if cabin.BasicEconomy? then figures.basic_economy else if cabin.Economy? then figures.economy else figures.business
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
  if segments == [] then 0 else if LegOf(segments[0]) == leg then segments[0].price else PaidFor(leg, segments[1..])
}

function Paid(segments: seq<Segment>): int
{
  if segments == [] then 0 else segments[0].price + Paid(segments[1..])
}

/** What `legs` cost one passenger. */
function Fares(k: Known, a: Action, legs: seq<Leg>): int
  requires SetsItinerary(k, a)
{
  if legs == [] then 0
  else
    var fare :=
      if !Buys(k, a, legs[0]) then PaidFor(legs[0], Before(k, a).flights)
      else if legs[0] in k.offers then InCabin(k.offers[legs[0]].prices, a.cabin)
      else 0;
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
    ForEach(|a.passengers|, Fares(k, a, a.flights) + if a.insurance.Insured? then InsuranceFee else 0)
    + BagFee * a.nonfree_baggages
  else if !OnRecord(k, a) then 0
  else if a.SetFlights? then ForEach(Travellers(k, a), Fares(k, a, a.flights) - Paid(Before(k, a).flights))
  else if a.SetBags? then BagFee * AtLeastZero(a.nonfree_baggages - Before(k, a).nonfree_baggages)
  else if a.Cancel? then -Charged(Before(k, a).payment_history)
  else 0
}

/** What the customer is asked to agree to before `a`. */
function Quote(k: Known, a: Action): Entry
  requires IsWrite(a)
{
  Describe(a, Cost(k, a))
}
