// What the shop's agent does in place of a proposal that breaks a rule. It never makes a write of its own.

include "../contracts/shop.dfy"

/** The step that `a` was missing, or else why it cannot be done. */
function Repair(k: Known, a: Action): (r: Action)
  ensures Allowed(k, r) && !IsWrite(r)
{
  if a.Say? then Say("Sorry, what can I do for you?")
  else if !k.signedIn then (if k.address == "" then Say("What is your email?") else Login(k.address))
  else if a.Login? then Say("You are logged in. What can I do for you?")
  else if !OwnOrder(k, a) then Say("That order is not in your account.")
  else if a.id !in k.status || a.Status? then Status(a.id)
  else if !CancelPending(k, a) then Say("Only a pending order can be cancelled, and this one is not.")
  else if !ReturnDelivered(k, a) then Say("Only a delivered order can be returned, and this one is not.")
  else Say(Asking(Summary([Describe(a)]), k.said, k.heard))
}
