"""The tools of the retail domain. Like τ²'s, they do not enforce all of the policy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from pydantic import BaseModel

from severa.domains.tau2.tools import JsonRecord, Tools, require

_CANCEL_REASONS = {"no longer needed", "ordered by mistake"}


class UserAddress(BaseModel):
    """Checks an address that a tool is given. Its name shows in the reply to a bad one."""

    address1: str
    address2: str
    city: str
    country: str
    state: str
    zip: str


class RetailTools(Tools):
    """The retailer's tools, over its products, users and orders."""

    TABLES = ("products", "users", "orders")
    UNSET: ClassVar = {
        "orders": (
            "cancel_reason",
            "exchange_items",
            "exchange_new_items",
            "exchange_payment_method_id",
            "exchange_price_difference",
            "return_items",
            "return_payment_method_id",
        )
    }

    def find_user_id_by_email(self, email: str) -> str:
        return _first_id([user for user in self.db.rows("users") if user["email"].lower() == email.lower()])

    def find_user_id_by_name_zip(self, first_name: str, last_name: str, zip: str) -> str:
        named = [user for user in self.db.rows("users") if user["name"]["first_name"].lower() == first_name.lower()]
        named = [user for user in named if user["name"]["last_name"].lower() == last_name.lower()]
        return _first_id([user for user in named if user["address"]["zip"] == zip])

    def get_user_details(self, user_id: str) -> JsonRecord:
        return self._find("users", user_id, "User not found")

    def get_order_details(self, order_id: str) -> JsonRecord:
        return self._find("orders", order_id, "Order not found")

    def get_product_details(self, product_id: str) -> JsonRecord:
        return self._find("products", product_id, "Product not found")

    def get_item_details(self, item_id: str) -> JsonRecord:
        for product in self.db.rows("products"):
            variants: dict[str, JsonRecord] = product["variants"]
            if item_id in variants:
                return variants[item_id]
        raise ValueError("Item not found")

    def list_all_product_types(self) -> dict[str, str]:
        return dict(sorted((product["name"], product["product_id"]) for product in self.db.rows("products")))

    def modify_user_address(
        self, user_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
    ) -> JsonRecord:
        self.get_user_details(user_id)  # an unknown user is reported before a bad address
        address = UserAddress(address1=address1, address2=address2, city=city, state=state, country=country, zip=zip)
        return self._update("users", user_id, address=address.model_dump())

    def modify_pending_order_address(
        self, order_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
    ) -> JsonRecord:
        require("pending" in self.get_order_details(order_id)["status"], "Non-pending order cannot be modified")
        address = UserAddress(address1=address1, address2=address2, city=city, state=state, country=country, zip=zip)
        return self._update("orders", order_id, address=address.model_dump())

    def cancel_pending_order(self, order_id: str, reason: str) -> JsonRecord:
        order = self.get_order_details(order_id)
        require(order["status"] == "pending", "Non-pending order cannot be cancelled")
        require(reason in _CANCEL_REASONS, "Invalid reason")
        # Every row is refunded, even one that is itself a refund.
        for row in list(order["payment_history"]):
            self._transact(order, "refund", row["amount"], row["payment_method_id"])
        return self._update("orders", order_id, status="cancelled", cancel_reason=reason)

    def modify_pending_order_payment(self, order_id: str, payment_method_id: str) -> JsonRecord:
        order = self.get_order_details(order_id)
        require("pending" in order["status"], "Non-pending order cannot be modified")
        method = self._payment_method(order, payment_method_id)
        kinds = [row["transaction_type"] for row in order["payment_history"]]
        require(kinds == ["payment"], "There should be exactly one payment for a pending order")
        [payment] = order["payment_history"]
        amount = payment["amount"]
        old = payment["payment_method_id"]
        require(old != payment_method_id, "The new payment method should be different from the current one")
        require(_covers(method, amount), "Insufficient gift card balance to pay for the order")
        self._transact(order, "payment", amount, payment_method_id)
        self._transact(order, "refund", amount, old)
        return self.get_order_details(order_id)

    def modify_pending_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> JsonRecord:
        order = self.get_order_details(order_id)
        require(order["status"] == "pending", "Non-pending order cannot be modified")
        _require_items(order, item_ids, "{} not found")
        require(len(item_ids) == len(new_item_ids), "The number of items to be exchanged should match")
        difference = 0.0
        for old, new in zip(item_ids, new_item_ids, strict=True):
            require(old != new, "The new item id should be different from the old item id")
            variant = self._replacement(order, old, new)
            difference += variant["price"] - _item(order, old)["price"]
        method = self._payment_method(order, payment_method_id)
        require(_covers(method, difference), "Insufficient gift card balance to pay for the new item")
        self._transact(order, "payment" if difference > 0 else "refund", abs(difference), payment_method_id)
        order = self._update("orders", order_id, status="pending (item modified)")
        # Each item takes the price and options of the last new one. The reference databases depend on this quirk.
        for old, new in zip(item_ids, new_item_ids, strict=True):
            _item(order, old).update(item_id=new, price=variant["price"], options=variant["options"])
        return order

    def exchange_delivered_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> JsonRecord:
        order = self.get_order_details(order_id)
        require(order["status"] == "delivered", "Non-delivered order cannot be exchanged")
        _require_items(order, item_ids, "Number of {} not found.")
        require(len(item_ids) == len(new_item_ids), "The number of items to be exchanged should match.")
        difference = 0
        for old, new in zip(item_ids, new_item_ids, strict=True):
            difference += self._replacement(order, old, new)["price"] - _item(order, old)["price"]
        difference = round(difference, 2)
        method = self._payment_method(order, payment_method_id)
        require(_covers(method, difference), "Insufficient gift card balance to pay for the price difference")
        return self._update(
            "orders",
            order_id,
            status="exchange requested",
            exchange_items=sorted(item_ids),
            exchange_new_items=sorted(new_item_ids),
            exchange_payment_method_id=payment_method_id,
            exchange_price_difference=difference,
        )

    def return_delivered_order_items(self, order_id: str, item_ids: list[str], payment_method_id: str) -> JsonRecord:
        order = self.get_order_details(order_id)
        require(order["status"] == "delivered", "Non-delivered order cannot be returned")
        gift_card = self._payment_method(order, payment_method_id)["source"] == "gift_card"
        original = payment_method_id == order["payment_history"][0]["payment_method_id"]
        require(gift_card or original, "Payment method should be the original payment method")
        _require_items(order, item_ids, "Some item not found")
        return self._update(
            "orders",
            order_id,
            status="return requested",
            return_items=sorted(item_ids),
            return_payment_method_id=payment_method_id,
        )

    def _update(self, table: str, key: str, **fields: object) -> JsonRecord:
        record = self.db.edit(table, key)
        record.update(fields)
        return record

    def _payment_method(self, order: JsonRecord, id: str) -> JsonRecord:
        methods: dict[str, JsonRecord] = self.get_user_details(order["user_id"])["payment_methods"]
        require(id in methods, "Payment method not found")
        return methods[id]

    def _replacement(self, order: JsonRecord, old: str, new: str) -> JsonRecord:
        """Return the variant `new` of the product that the order's item `old` is a variant of."""
        variants: dict[str, JsonRecord] = self.get_product_details(_item(order, old)["product_id"])["variants"]
        require(new in variants, "Variant not found")
        require(variants[new]["available"], f"New item {new} not found or available")
        return variants[new]

    def _transact(self, order: JsonRecord, kind: str, amount: float, method_id: str) -> None:
        """Add a payment or a refund to an order's history, and move a gift card's balance by it."""
        if self._payment_method(order, method_id)["source"] == "gift_card":
            card = self.db.edit("users", order["user_id"])["payment_methods"][method_id]
            change = amount if kind == "refund" else -amount
            card["balance"] = round(card["balance"] + change, 2)
        row = {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}
        self.db.edit("orders", order["order_id"])["payment_history"].append(row)


def _first_id(users: Sequence[JsonRecord]) -> str:
    require(users, "User not found")
    return str(users[0]["user_id"])


def _item(order: JsonRecord, id: str) -> JsonRecord:
    items: list[JsonRecord] = order["items"]
    return next(item for item in items if item["item_id"] == id)


def _require_items(order: JsonRecord, ids: Sequence[str], otherwise: str) -> None:
    """Fail unless the order has each of these items, as often as it is listed."""
    bought = [item["item_id"] for item in order["items"]]
    for id in ids:
        require(ids.count(id) <= bought.count(id), otherwise.format(id))


def _covers(method: JsonRecord, amount: float) -> bool:
    """Whether a payment method can pay an amount. Only a gift card has a limit."""
    return bool(method["source"] != "gift_card" or method["balance"] >= amount)
