"""The list of receipts, and each one's page."""

from quart import Blueprint, Response

from actors.listeners.console.exchange import (
    context,
    from_query,
)
from actors.listeners.console.pages.frame import PAGE, page
from archond.operations.base import ById
from archond.operations.triggers import receipt_listing, receipts

routes = Blueprint("receipts_pages", __name__)


@routes.get("/receipts")
async def receipt_list() -> Response:
    query = from_query(receipt_listing.ListReceipts, {"limit": PAGE + 1})
    found = await receipt_listing.list_receipts(context(), query)
    whole = [(await receipts.inspect(context(), ById(each.id))).receipt for each in found[:PAGE]]
    return await page("receipts", query=query, receipts=whole, more=len(found) > PAGE)


@routes.get("/receipts/<receipt_id>")
async def receipt(receipt_id: str) -> Response:
    found = await receipts.inspect(context(), ById(receipt_id))
    return await page("receipt", receipt=found.receipt)
