"""What a browser sends as a person reads a card and decides it, through Django's client."""

import re


class Browser:
    def __init__(self, client, people):
        self.client, self.people = client, people

    def _as(self, name):
        self.client.force_login(getattr(self.people, name))
        return self.client

    def get(self, name, address):
        response = self._as(name).get(address)
        assert response.status_code == 200
        return response.text

    def stamp(self, name, review):
        return re.search('data-stamp="([^"]+)"', self.get(name, f"/?review={review.pk}"))[1]

    def report(self, name, review, stamp):
        return self._as(name).post(f"/reviews/{review.pk}/shown", {"stamp": stamp})

    def look(self, name, review):
        stamp = self.stamp(name, review)
        assert self.report(name, review, stamp).status_code == 204
        return stamp

    def decide(self, name, review, **fields):
        form = {"type": "approve", "stamp": self.stamp(name, review)} | fields
        assert self._as(name).post(f"/reviews/{review.pk}/decision", form).status_code == 302
