// What a person does with the status page.

export const row = (page, kind, hasText) => page.locator(`.${kind}`, { hasText });
export const button = (page, name) => page.getByRole("button", { name, exact: true });

/** Whether all of it is in the window, and not under the header. */
export const isInSight = (element) =>
  element.evaluate((element) => {
    const [{ top, right, bottom }, header] = [element.getBoundingClientRect(), document.getElementById("top")];
    const floor = header.contains(element) ? 0 : header.getBoundingClientRect().bottom;
    return element.checkVisibility() && top >= floor && bottom <= innerHeight && right <= innerWidth;
  });

export async function openStatus(world, prepare) {
  const page = await world.context.newPage();
  await prepare?.(page);
  await page.goto((await world.tabmux("open", "--no-browser")).trim());
  await page.locator("main").waitFor();
  return page;
}
