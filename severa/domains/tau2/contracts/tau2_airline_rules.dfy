// The airline policy, one predicate a rule. Numbers are those of programs/tau2_airline/README.md.
//
// Each rule is `premise ==> demand`. A rule holds while a fact that it needs is unread: the rule that demands the read
// is the one to break. So on a log one fault is reported once, and for an agent the two together leave no gap.

include "tau2_airline_state.dfy"

// Transfer (10).

const TransferNotice := "YOU ARE BEING TRANSFERRED TO A HUMAN AGENT. PLEASE HOLD ON."

predicate NoWriteAfterTransfer(k: Known, a: Action)
{
  IsWrite(a) ==> !k.transferred
}

predicate TransferAnnounced(k: Known, a: Action)
{
  k.transferred && !IsWrite(a) ==> a == Say(TransferNotice)
}

// Whose account (40, 41).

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
  HasAccount(k, a) && (k.customer.Some? || k.typed != []) ==>
    if k.customer.Some? then Account(k, a) == k.customer.value else Account(k, a) in k.typed
}

predicate OwnProfile(k: Known, a: Action)
{
  a.GetUser? && k.customer.Some? ==> a.user_id == k.customer.value
}

predicate OwnReservation(k: Known, a: Action)
{
  (a.GetReservation? || (Amends(a) && !OnRecord(k, a))) && Identified(k) ==>
    a.reservation_id in k.profiles[k.customer.value].reservations
}

predicate ReservationRead(k: Known, a: Action)
{
  Amends(a) ==> a.reservation_id in k.reservations
}

predicate StillActive(k: Known, a: Action)
{
  OnRecord(k, a) ==> Before(k, a).status.None?
}

// Cancelling and changing (54, 55, 57, 60, 62, 66, 68).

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
  if leg in k.statuses then k.statuses[leg] == "landed" || k.statuses[leg] == "flying" else Earlier(leg.date, Today)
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
  if segments == [] then []
  else
    var s := segments[0];
    (if Earlier(Today, s.date) || LegOf(s) in k.statuses then [] else [GetStatus(s.flight_number, s.date)])
    + StatusChecks(k, segments[1..])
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
  !Earlier(r.created_at, ADayAgo) || r.cabin.Business? || r.insurance.Insured?
  || exists s :: s in r.flights && HasStatus(k, LegOf(s), "cancelled")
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
  a.SetFlights? && OnRecord(k, a) && Before(k, a).cabin.BasicEconomy? ==>
    (set leg | leg in a.flights) == Legs(Before(k, a))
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
  legs != [] && MayLeave(k, legs[0], route.origin)
  && MayReach(k, legs[|legs| - 1], if trip.OneWay? then route.destination else route.origin)
  && exists leg :: leg in legs && MayReach(k, leg, route.destination)
}

function RouteOf(k: Known, a: Action): Route
  requires SetsItinerary(k, a)
{
  if a.Book? then Route(a.origin, a.destination) else Route(Before(k, a).origin, Before(k, a).destination)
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
  |legs| < 2
  || ((legs[0].flight_number in k.routes ==> MayLeave(k, legs[1], k.routes[legs[0].flight_number].destination))
      && Connected(k, legs[1..]))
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

// Passengers and bags (45, 46, 50).

predicate AtMostFivePassengers(k: Known, a: Action)
{
  a.Book? ==> |a.passengers| <= 5
}

predicate PassengersNamed(k: Known, a: Action)
{
  a.Book? || a.SetPassengers? ==>
    (a.Book? ==> a.passengers != [])
    && forall p :: p in a.passengers ==> p.first_name != "" && p.last_name != "" && p.dob != ""
}

function FreeBags(membership: Membership, cabin: Cabin): int
{
  (if membership.Gold? then 2 else if membership.Silver? then 1 else 0) + InCabin(ByCabin(0, 1, 2), cabin)
}

predicate BagsCharged(k: Known, a: Action)
{
  (a.Book? || a.SetBags?) && HasProfile(k, a) ==>
    var each := FreeBags(ProfileFor(k, a).membership, if a.Book? then a.cabin else Before(k, a).cabin);
    a.nonfree_baggages == AtLeastZero(a.total_baggages - ForEach(Travellers(k, a), each))
}

// Flights on sale (43).

/** The searches that could find the first of `legs` whose fare is needed and unknown. They go from `at` to `goal`. */
function SearchesFrom(k: Known, a: Action, legs: seq<Leg>, at: string, goal: string): seq<Action>
  requires SetsItinerary(k, a)
{
  if legs == [] then []
  else
    var leg := legs[0];
    if leg.flight_number in k.routes then
      var route := k.routes[leg.flight_number];
      if Buys(k, a, leg) && leg !in k.offers then [SearchDirect(route.origin, route.destination, leg.date)]
      else
        var onward := if route.destination == goal then RouteOf(k, a).origin else goal;
        SearchesFrom(k, a, legs[1..], route.destination, onward)
    else if |legs| == 1 then [SearchDirect(at, goal, leg.date)]
    else if legs[1].flight_number in k.routes then [SearchDirect(at, k.routes[legs[1].flight_number].origin, leg.date)]
    else [SearchDirect(at, goal, leg.date), SearchOneStop(at, goal, leg.date)]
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
  SetsItinerary(k, a) ==>
    forall leg :: leg in a.flights && Buys(k, a, leg) && leg in k.offers ==>
      InCabin(k.offers[leg].available_seats, a.cabin) >= Travellers(k, a)
}

// Payment (47, 49, 53, 64).

predicate Pays(a: Action)
{
  a.Book? || a.SetFlights? || a.SetBags?
}

/** What `a` takes from each payment method. */
function Payments(k: Known, a: Action): seq<Payment>
  requires Pays(a)
{
  if a.Book? then a.payment_methods else [Payment(a.payment_id, if Cost(k, a) < 0 then 0 else Cost(k, a))]
}

/** The kind of a payment method: as the profile gives it, or else as its id is named. */
function Source(k: Known, a: Action, id: string): string
{
  if HasProfile(k, a) && id in ProfileFor(k, a).payment_methods then ProfileFor(k, a).payment_methods[id].source
  else SourceByName(id)
}

function CountOf(k: Known, a: Action, payments: seq<Payment>, source: string): int
{
  if payments == [] then 0
  else (if Source(k, a, payments[0].payment_id) == source then 1 else 0) + CountOf(k, a, payments[1..], source)
}

function Total(payments: seq<Payment>): int
{
  if payments == [] then 0 else payments[0].amount + Total(payments[1..])
}

function TakenFrom(id: string, payments: seq<Payment>): int
{
  if payments == [] then 0
  else (if payments[0].payment_id == id then payments[0].amount else 0) + TakenFrom(id, payments[1..])
}

predicate PaymentLimits(k: Known, a: Action)
{
  a.Book? ==>
    CountOf(k, a, a.payment_methods, Certificate) <= 1 && CountOf(k, a, a.payment_methods, CreditCard) <= 1
    && CountOf(k, a, a.payment_methods, GiftCard) <= 3
}

predicate PaymentInProfile(k: Known, a: Action)
{
  Pays(a) && HasProfile(k, a) ==> forall p :: p in Payments(k, a) ==> p.payment_id in ProfileFor(k, a).payment_methods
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
  id in methods && methods[id].amount.Some? ==> dollars as real <= methods[id].amount.value
}

predicate BalanceCovers(k: Known, a: Action)
{
  Pays(a) && HasProfile(k, a) && (a.SetFlights? ==> FaresKnown(k, a)) ==>
    forall p :: p in Payments(k, a) ==>
      Affords(ProfileFor(k, a).payment_methods, p.payment_id, TakenFrom(p.payment_id, Payments(k, a)))
}

// Compensation (72 to 76). A certificate names no reservation, so each rule narrows down the ones that it could be for.

predicate Suffered(k: Known, id: string, status: string)
  requires id in k.reservations
{
  exists leg :: leg in k.statuses && k.statuses[leg] == status
    && (leg in Legs(k.reservations[id]) || (id, leg) in k.dropped)
}

function Disrupted(k: Known, user: string): set<string>
{
  set id | id in k.reservations && k.reservations[id].user_id == user
    && (Suffered(k, id, "cancelled") || Suffered(k, id, "delayed"))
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
  id in k.reservations
  && (user !in k.profiles || !k.profiles[user].membership.Regular?
      || k.reservations[id].insurance.Insured? || k.reservations[id].cabin.Business?)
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
  a.SendCertificate? && Payable(k, a.user_id, a.amount) != {} ==>
    k.certificates[a.amount] < |Payable(k, a.user_id, a.amount)|
}

// Confirmation (2, 3).

predicate Confirmed(k: Known, a: Action)
{
  IsWrite(a) ==> Covers(k.consent, Quote(k, a))
}

// All of them.

predicate Access(k: Known, a: Action)
{
  NoWriteAfterTransfer(k, a) && TransferAnnounced(k, a) && UserIdGiven(k, a) && ProfileRead(k, a) && OwnAccount(k, a)
  && OwnProfile(k, a) && OwnReservation(k, a) && ReservationRead(k, a)
}

predicate Changes(k: Known, a: Action)
{
  StillActive(k, a) && StatusRead(k, a) && CancelBeforeFlying(k, a) && CancelHasGround(k, a) && CabinBeforeFlying(k, a)
  && BasicEconomyKeepsFlights(k, a) && RouteKept(k, a) && BagsNotRemoved(k, a) && PassengerCountKept(k, a)
}

predicate Purchases(k: Known, a: Action)
{
  AtMostFivePassengers(k, a) && PassengersNamed(k, a) && BagsCharged(k, a) && PaymentLimits(k, a)
  && PaymentInProfile(k, a) && ChangePaidByCard(k, a) && BookedAsDescribed(k, a) && LegsConnect(k, a)
  && FlightsSearched(k, a) && FlightsOnSale(k, a) && SeatsLeft(k, a) && PaymentsAddUp(k, a) && BalanceCovers(k, a)
}

predicate Compensation(k: Known, a: Action)
{
  DisruptionConfirmed(k, a) && CompensationAmount(k, a) && DelayNeedsChange(k, a) && CompensationEligible(k, a)
  && CompensatedOnce(k, a)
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
