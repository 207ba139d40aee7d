// Runs statements through node-postgres. See README.md.

import { createHash } from "node:crypto";
import { createInterface } from "node:readline";
import pg from "pg";

/**
 * @param {string} field
 * @returns {number | string | Date}
 */
function parameter(field) {
  const text = field.slice(1);
  if (field[0] === "t") return new Date(Number(text));
  return field[0] === "i" ? Number(text) : text;
}

const client = new pg.Client();
await client.connect();
for await (const line of createInterface({ input: process.stdin })) {
  const [text, ...fields] = line.split("\t");
  // A name makes it a prepared statement.
  const name = createHash("sha1").update(text).digest("hex");
  try {
    const { rows } = await client.query({ name, text, values: fields.map(parameter), rowMode: "array" });
    for (const row of rows) console.log(row.join("|"));
    console.log("end 00000");
  } catch (error) {
    if (!(error instanceof pg.DatabaseError)) throw error;
    console.error(error.message);
    console.log("end", error.code);
  }
}
await client.end();
