import jakarta.jms.*;

/** What each acknowledgement mode removes, and how the rest comes back. */
final class Acknowledgement extends Scenarios {
    public void autoLeavesPrefetchedMessagesUnmarked() throws Exception {
        send(session(0), queue(), numbers(0, 6));
        try (Connection connection = connect(1)) {
            expect(connection.createSession().createConsumer(queue()), "0", "1");
        }
        expectDelivery(1, session(2).createConsumer(queue()), numbers(2, 6));
    }

    public void clientCoversAllThatWasReceived() throws Exception {
        send(session(0), queue(), numbers(0, 6));
        try (Connection connection = connect(1)) {
            MessageConsumer consumer = connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue());
            expect(consumer, "0", "1").acknowledge();
            expect(consumer, "2", "3");
        }
        MessageConsumer consumer = session(2).createConsumer(queue());
        expectDelivery(2, consumer, "2", "3");
        expectDelivery(1, consumer, "4", "5");
    }

    public void dupsOk() throws Exception {
        send(session(0), queue(), numbers(0, 25));
        try (Connection connection = connect(1)) {
            expect(connection.createSession(Session.DUPS_OK_ACKNOWLEDGE).createConsumer(queue()), numbers(0, 25));
        }
        expectEmpty(queue());
    }

    public void recoverRepeatsOnlyWhatWasSeen() throws Exception {
        send(session(0), queue(), numbers(0, 5));
        try (Connection connection = connect(1)) {
            Session session = connection.createSession(Session.CLIENT_ACKNOWLEDGE);
            MessageConsumer consumer = session.createConsumer(queue());
            expect(consumer, "0").acknowledge();
            for (int count = 1; count <= 3; count++) {
                expectDelivery(count, consumer, "1", "2");
                session.recover();
            }
            expectDelivery(4, consumer, "1", "2");
            expectDelivery(1, consumer, "3", "4").acknowledge();
        }
        expectEmpty(queue());
    }

    public void recoverWithAFullPrefetchBuffer() throws Exception {
        send(session(0), queue(), numbers(0, 20));
        Session session = connect(1, "imqConsumerFlowLimit", "4").createSession(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = session.createConsumer(queue());
        for (int seen : new int[] {1, 7, 4, 20}) {
            session.recover();
            expect(consumer, numbers(0, seen));
        }
    }

    public void afterTheConsumerIsClosed() throws Exception {
        send(session(0), queue(), "seen", "unseen");
        try (Connection connection = connect(1)) {
            MessageConsumer consumer = connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue());
            Message seen = expect(consumer, "seen");
            consumer.close();
            try (Connection other = connect(2)) {
                expectDelivery(1, other.createSession().createConsumer(queue()), "unseen");
            }
            seen.acknowledge();
        }
        expectEmpty(queue());
    }
}
