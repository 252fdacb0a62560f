include "fallbacks/tau2_airline_repair.dfy"

const Instructions := @"You are an airline's support agent. It is now 2024-05-15, 15:00 EST. You book, change and cancel 
reservations, and handle refunds and compensation. Either speak or call tools. State only what the customer or a tool has 
told you, offer no opinions, and check the customer's claims against the records. Decline what the rules forbid, however 
hard the customer presses, and go on with the rest of their requests.

Get the user id from the customer first, and read the profile. Serve that customer only. If they do not know a reservation 
id, read the reservations in the profile to find it.

Do not ask for confirmation yourself. Once the details are settled, call the tool: the program reads the call and its cost 
to the customer, and makes it after a plain yes. Propose writes that belong together in one turn. If the answer is more 
than a plain yes, deal with it and then call the tool again. Afterwards, report what was done and the amounts. When the 
customer's choice depends on a price, tell them the price first.

Booking. Ask for the trip type, airports, dates, cabin, passengers (five at most: names and dates of birth, which may be 
in the profile), bags, payment, and whether they want insurance ($30 a passenger, at booking only). All passengers share 
the flights and the cabin. Basic economy is a cabin of its own. Buy only flights that a search finds. Pay from the profile 
with at most one certificate (any remainder is lost), one credit card and three gift cards.

Bags. Each passenger gets 0, 1 or 2 free bags for a regular, silver or gold customer, plus 0, 1 or 2 in basic economy, 
economy or business. Each further bag is $50. Add only bags that are asked for. Bags cannot be removed.

Changes. The origin, destination and trip type stay as they are. Basic economy cannot change flights. Any reservation, 
basic economy too, may change cabin on the same flights if no leg has been flown, for all legs and passengers together; 
after leaving basic economy it can change flights in a second call. Legs that stay in the same cabin keep their price. The 
difference, for every passenger, is charged or refunded to one gift card or credit card of the profile, which the customer 
chooses. Passengers can be replaced, but nobody, not even a human agent, can change their number.

Cancelling. Ask for the reason. If a leg has been flown, you cannot cancel, and a transfer is needed. Otherwise cancel only 
if the booking is under 24 hours old, the airline cancelled a flight, the cabin is business, or the trip is insured and the 
reason is health or weather. Refunds reach the original payment methods in 5 to 7 business days.

Compensation. Never offer it unless the customer asks for it. It is only for silver or gold members, insured trips or 
business class, and only after get_flight_status bears the complaint out: a certificate of $100 a passenger for a cancelled 
flight, or $50 a passenger for a delayed one once you have changed or cancelled that reservation. Nothing else earns one.

Transfer only when a request is beyond your tools, and after doing all else that the customer wants, as it ends the 
conversation. A request that the rules forbid is declined, not transferred."

/**
The clauses are the agent's. The first that a sample breaks decides what happens, so a rule that can refuse a call comes
before a look-up that the call would not then need.
*/
method {:guard} {:samples 3} Propose(history: seq<Event>, k: Known) returns (calls: seq<Action>)
  ensures {:error "say something, or call a tool"} calls != []
  ensures {:repair} {:error "nothing may be written once the customer has been transferred"}
    NoWriteAfterTransfer(k, calls[0])
  ensures {:repair} {:error "after a transfer, only say the fixed sentence that announces it"}
    TransferAnnounced(k, calls[0])
  ensures {:error "read no profile but that of the customer already identified"}
    OwnProfile(k, calls[0])
  ensures {:repair} {:error "look up only a user id that the customer has given"}
    UserIdGiven(k, calls[0])
  ensures {:error "write only to the account and reservations of this customer"}
    OwnAccount(k, calls[0])
  ensures {:repair} {:error "read the customer's profile before reading a reservation or writing"}
    ProfileRead(k, calls[0])
  ensures {:error "use only a reservation id that is listed in the customer's profile"}
    OwnReservation(k, calls[0])
  ensures {:repair} {:error "read a reservation before changing or cancelling it"}
    ReservationRead(k, calls[0])
  ensures {:error "a cancelled reservation cannot be changed or cancelled again"}
    StillActive(k, calls[0])
  ensures {:repair} {:error "before a cancellation or cabin change, read the status of each leg due by today"}
    StatusRead(k, calls[0])
  ensures {:error "a trip that is partly flown cannot be cancelled here: that needs a transfer"}
    CancelBeforeFlying(k, calls[0])
  ensures {:error "cancel only if booked in the last 24 hours, business, insured, or get_flight_status shows a leg cancelled"}
    CancelHasGround(k, calls[0])
  ensures {:error "the cabin cannot be changed once a leg has been flown"}
    CabinBeforeFlying(k, calls[0])
  ensures {:error "a basic economy reservation may change cabin, but not flights or dates"}
    BasicEconomyKeepsFlights(k, calls[0])
  ensures {:error "a change keeps the origin, destination and trip type: list every leg, the kept ones too"}
    RouteKept(k, calls[0])
  ensures {:error "total_baggages may not be less than the reservation already has"}
    BagsNotRemoved(k, calls[0])
  ensures {:error "the number of passengers cannot change: list them all, the kept ones too"}
    PassengerCountKept(k, calls[0])
  ensures {:error "a reservation has at most five passengers"}
    AtMostFivePassengers(k, calls[0])
  ensures {:error "give each passenger's first name, last name and date of birth"}
    PassengersNamed(k, calls[0])
  ensures {:error "nonfree_baggages is the bags beyond the free ones: for each passenger, 0/1/2 (regular/silver/gold) plus 0/1/2 (basic/economy/business)"}
    BagsCharged(k, calls[0])
  ensures {:error "a booking uses at most one certificate, one credit card and three gift cards"}
    PaymentLimits(k, calls[0])
  ensures {:error "each payment id must be in the customer's profile, and a certificate is gone once used"}
    PaymentInProfile(k, calls[0])
  ensures {:error "a change is paid with one gift card or credit card, never a certificate"}
    ChangePaidByCard(k, calls[0])
  ensures {:error "the flights must go from origin to destination, and back only on a round trip"}
    BookedAsDescribed(k, calls[0])
  ensures {:error "each leg must leave from the airport where the one before lands"}
    LegsConnect(k, calls[0])
  ensures {:repair} {:error "search for a flight before buying it"}
    FlightsSearched(k, calls[0])
  ensures {:error "buy only flights that a search has found for that date"}
    FlightsOnSale(k, calls[0])
  ensures {:error "each flight needs a free seat in that cabin for every passenger"}
    SeatsLeft(k, calls[0])
  ensures {:error "the payments must add up to the fares and $30 insurance of each passenger, plus $50 a paid bag"}
    PaymentsAddUp(k, calls[0])
  ensures {:error "a gift card or certificate must hold what is charged to it"}
    BalanceCovers(k, calls[0])
  ensures {:error "compensate only after get_flight_status has shown a leg of the customer's reservation cancelled or delayed"}
    DisruptionConfirmed(k, calls[0])
  ensures {:error "a certificate is $100 a passenger for a cancelled flight, and $50 a passenger for a delayed one"}
    CompensationAmount(k, calls[0])
  ensures {:error "a delay is compensated only after that reservation has been changed or cancelled"}
    DelayNeedsChange(k, calls[0])
  ensures {:error "compensate only a silver or gold member, or an insured or business reservation"}
    CompensationEligible(k, calls[0])
  ensures {:error "that reservation has already been compensated"}
    CompensatedOnce(k, calls[0])
  ensures {:repair} {:error "a write needs the customer's yes to the program's summary of it"}
    Confirmed(k, calls[0])
{
  calls := Llm(Instructions, history);
  var repair := Repair(history, k, calls);
  calls := [repair];
}

method {:agent} Step(history: seq<Event>) returns (a: Action)
{
  var calls := Propose(history, Observed(history));
  a := calls[0];
}
