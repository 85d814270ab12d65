from lxml import html


class Visitor:
    """Someone with a browser, who fills in the sample site's forms."""

    def __init__(self, app, account=None):
        self.client = app.test_client()
        self.get = self.client.get
        if account:
            self.submit("/login", account=account)

    def open(self, path):
        return Form(self.client, path, self.get(path))

    def submit(self, path, **changes):
        return self.open(path).send(**changes)

    def agree(self, path, question):
        """Press the button beneath a warning."""
        assert question.status_code == 409
        [answer] = html.fromstring(question.text).xpath("//button[@name='agreed']/@value")
        return Form(self.client, path, question).send(agreed=answer)


class Form:
    def __init__(self, client, path, page):
        self._client, self._path = client, path
        fields = html.fromstring(page.text).forms[-1].form_values()
        self._fields = {name: value.replace("\n", "\r\n") for name, value in fields}

    def send(self, **changes):
        return self._client.post(self._path, data=self._fields | changes)
