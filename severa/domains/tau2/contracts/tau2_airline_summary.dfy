// How an airline write reads to the customer who is asked to confirm it, and the proof that no two read alike.

include "contracts/confirmation.dfy"
include "tau2_airline_types.dfy"

const Wording: set<string> := {
  "Book a trip", "Set the flights and cabin", "Set the checked bags", "Set the passengers", "Cancel the reservation",
  "Send you a travel certificate", "customer", "reservation", "from", "to", "trip", "cabin", "flights", "flight",
  "date", "passengers", "first name", "last name", "born", "payments", "payment method", "dollars", "checked bags",
  "of which paid", "insurance", "charge in dollars", "refund in dollars"}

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
  Group([Entry("first name", Quoted(p.first_name)), Entry("last name", Quoted(p.last_name)),
         Entry("born", Quoted(p.dob))])
}

function DescribePayment(p: Payment): Detail
{
  Group([Entry("payment method", Quoted(p.payment_id)), Entry("dollars", Figure(p.amount))])
}

function DescribeCost(cost: int): Entry
{
  if cost < 0 then Entry("refund in dollars", Figure(-cost)) else Entry("charge in dollars", Figure(cost))
}

function DescribeTrip(a: Action): seq<Entry>
  requires a.Book?
{
  [Entry("customer", Quoted(a.user_id)), Entry("from", Quoted(a.origin)), Entry("to", Quoted(a.destination)),
   Entry("trip", Quoted(if a.flight_type.OneWay? then "one way" else "round trip")),
   Entry("cabin", Quoted(CabinName(a.cabin))), Entry("flights", Several(Each(a.flights, DescribeLeg)))]
}

function DescribePurchase(a: Action, cost: int): seq<Entry>
  requires a.Book?
{
  [Entry("passengers", Several(Each(a.passengers, DescribePassenger))), Entry("checked bags", Figure(a.total_baggages)),
   Entry("of which paid", Figure(a.nonfree_baggages)),
   Entry("insurance", Quoted(if a.insurance.Insured? then "yes" else "no")),
   DescribeCost(cost), Entry("payments", Several(Each(a.payment_methods, DescribePayment)))]
}

function Heading(a: Action): string
{
  if a.Book? then "Book a trip"
  else if a.SetFlights? then "Set the flights and cabin"
  else if a.SetBags? then "Set the checked bags"
  else if a.SetPassengers? then "Set the passengers"
  else if a.Cancel? then "Cancel the reservation"
  else "Send you a travel certificate"
}

function Particulars(a: Action, cost: int): seq<Entry>
  requires IsWrite(a)
{
  if a.Book? then DescribeTrip(a) + DescribePurchase(a, cost)
  else if a.SendCertificate? then [Entry("customer", Quoted(a.user_id)), Entry("dollars", Figure(a.amount))]
  else
    var reservation := Entry("reservation", Quoted(a.reservation_id));
    if a.SetFlights? then
      [reservation, Entry("cabin", Quoted(CabinName(a.cabin))), Entry("flights", Several(Each(a.flights, DescribeLeg))),
       DescribeCost(cost), Entry("payment method", Quoted(a.payment_id))]
    else if a.SetBags? then
      [reservation, Entry("checked bags", Figure(a.total_baggages)), Entry("of which paid", Figure(a.nonfree_baggages)),
       DescribeCost(cost), Entry("payment method", Quoted(a.payment_id))]
    else if a.SetPassengers? then [reservation, Entry("passengers", Several(Each(a.passengers, DescribePassenger)))]
    else [reservation, DescribeCost(cost)]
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
  a.Book? == b.Book? && a.SetFlights? == b.SetFlights? && a.SetBags? == b.SetBags?
  && a.SetPassengers? == b.SetPassengers? && a.Cancel? == b.Cancel? && a.SendCertificate? == b.SendCertificate?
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
  forall i | 0 <= i < |a| ensures a[i] == b[i] {
    var one, other := DescribeLeg(a[i]).entries, DescribeLeg(b[i]).entries;
    assert Each(a, DescribeLeg)[i] == Each(b, DescribeLeg)[i];
    assert one[0] == other[0] && one[1] == other[1];
  }
}

lemma PassengersInjective(a: seq<Passenger>, b: seq<Passenger>)
  requires Each(a, DescribePassenger) == Each(b, DescribePassenger)
  ensures a == b
{
  forall i | 0 <= i < |a| ensures a[i] == b[i] {
    var one, other := DescribePassenger(a[i]).entries, DescribePassenger(b[i]).entries;
    assert Each(a, DescribePassenger)[i] == Each(b, DescribePassenger)[i];
    assert one[0] == other[0] && one[1] == other[1] && one[2] == other[2];
  }
}

lemma PaymentsInjective(a: seq<Payment>, b: seq<Payment>)
  requires Each(a, DescribePayment) == Each(b, DescribePayment)
  ensures a == b
{
  forall i | 0 <= i < |a| ensures a[i] == b[i] {
    var one, other := DescribePayment(a[i]).entries, DescribePayment(b[i]).entries;
    assert Each(a, DescribePayment)[i] == Each(b, DescribePayment)[i];
    assert one[0] == other[0] && one[1] == other[1];
  }
}
