// A web server with a pool of threads and a timer. usage: java Shop PORT
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;

public class Shop {
    static final Pattern COUPON = Pattern.compile("(.*a){6}z");
    static final Object PRICES = new Object();
    static long price;

    static long readPrice() {
        synchronized (PRICES) {
            return price;
        }
    }

    static long reloadPrices() {
        synchronized (PRICES) {
            try {
                Thread.sleep(700);
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
            return ++price;
        }
    }

    // Nearly all of its time is in the regular expressions of the class library.
    static long checkCoupon() {
        long matches = 0;
        for (long end = System.nanoTime() + 50_000_000; System.nanoTime() < end; )
            matches += COUPON.matcher("aaaaaaaaaaaaaa").matches() ? 1 : 0;
        return matches;
    }

    static void handle(HttpExchange exchange) throws IOException {
        String path = exchange.getRequestURI().getPath();
        long result = path.equals("/coupon") ? checkCoupon() : path.equals("/reload") ? reloadPrices() : readPrice();
        byte[] body = Long.toString(result).getBytes();
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 64);
        server.createContext("/", Shop::handle);
        server.setExecutor(Executors.newFixedThreadPool(16));
        server.start();
        Executors.newScheduledThreadPool(1).scheduleAtFixedRate(Shop::readPrice, 0, 500, TimeUnit.MILLISECONDS);
    }
}
