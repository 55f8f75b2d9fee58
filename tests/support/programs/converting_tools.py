"""Tools whose arguments the gateway converts."""

import datetime
import decimal
import pathlib
import uuid

from pydantic import AliasChoices, Base64Bytes, BaseModel, Field, SecretStr, field_validator

from tool_servers import tool


class Booking(BaseModel):
    day: datetime.date
    guests: set[uuid.UUID] = Field(default_factory=set, alias="guestIds")
    code: SecretStr | None = None
    cents: int = Field(default=0, validation_alias=AliasChoices("cents", "price"))
    photo: Base64Bytes | None = None

    @field_validator("cents")
    @classmethod
    def _from_euros(cls, euros):
        return euros * 100


@tool
def repay(order: uuid.UUID, amount: decimal.Decimal = decimal.Decimal(1)) -> str:
    return f"Repaid {amount} for {order}."


@tool
def show(path: pathlib.Path, zoom: float = 1) -> str:
    return f"Shown {path}."


@tool
def book(booking: Booking) -> str:
    return f"Booked {booking.day} for {booking.cents} cents."
