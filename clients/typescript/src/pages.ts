/** Fetches every page of a list call, in order. */
export async function everyPage<Page extends { nextPageToken: string }>(
  fetch: (request: { pageToken: string }) => Promise<Page>,
): Promise<Page[]> {
  const pages = [];
  let pageToken = "";
  do {
    const page = await fetch({ pageToken });
    pages.push(page);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return pages;
}
