"""Prints its loopback port, then each mail as a line of JSON. It ends when its input is closed."""

import asyncio
import email.policy
import json
import sys

from aiosmtpd.smtp import SMTP


class Printer:
    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail = {
            "recipients": envelope.rcpt_tos,
            "from_name": message["From"].addresses[0].display_name,
            "to_name": message["To"].addresses[0].display_name,
            "subject": str(message["Subject"]),
            "parts": {part.get_content_type(): part.get_content().strip() for part in message.iter_parts()},
        }
        print(json.dumps(mail), flush=True)
        return "250 OK"


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: SMTP(Printer(), hostname="localhost"), "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await loop.run_in_executor(None, sys.stdin.read)


asyncio.run(main())
