import { attempt, call, send } from "./calls.js";
import { $ } from "./common.js";

const exampleOf = route => JSON.parse(route.dataset.example);

// The example's own slate was never shown by this store, so a real one takes its place.
async function withSlate(body) {
  if (body.slate !== exampleOf($("feedback")).body.slate) return body;
  const shown = await send("POST", exampleOf($("recommend")).target, exampleOf($("recommend")).body);
  return shown && { ...body, slate: shown.slate };
}

async function run(route, { body: field }) {
  const { method, target } = exampleOf(route);
  let body = field && JSON.parse(field.value);
  if (route.id === "feedback" && !(body = await withSlate(body))) return;
  const answer = await (target === "healthz" ? call(target) : send(method, target, body));
  if (!answer) return;
  route.querySelector(".caption").textContent = "The answer:";
  route.querySelector(".answer").textContent = JSON.stringify(answer, null, 2);
  if (route.id === "recommend") {
    $("feedback").querySelector("textarea").value = JSON.stringify({ slate: answer.slate, clicked: answer.items.slice(0, 1).map(own => own.item) });
  }
}

for (const form of document.querySelectorAll(".route form")) form.onsubmit = attempt(() => run(form.closest(".route"), form.elements));
