export async function api(path, body) {
  const sent = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await globalThis.fetch(`/api/${path}`, sent);
  if (!response.ok) throw new Error("Something went wrong");
  return response.json();
}
